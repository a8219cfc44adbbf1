"""For the page on standard input, prints: PAGE <tab> its links <tab> its words.

Pages are named by their URL's path below $SITE, so that no name has a space.
The output is kept for as long as the page is unchanged, so it may depend on no
other file: known.awk drops the links that lead nowhere.
"""

import html
import os
import re
import sys
from urllib.parse import quote, unquote

# Good for generated pages, and many times as fast as html.parser.
UNSEEN = re.compile(r"<!--.*?-->|<(script|style)\b.*?</\1>", re.I | re.S)
LINK = re.compile(r"""<a\s(?:[^>]*?\s)?href=["']([^"'#?]*)""", re.I)
TAG = re.compile(r"<[^>]*>")

page = os.path.relpath(os.readlink(os.environ["mapreduce_map_input_file"]), os.environ["SITE"])
markup = UNSEEN.sub(" ", sys.stdin.buffer.read().decode("utf-8", errors="replace"))
targets = {
    os.path.normpath(os.path.join(os.path.dirname(page), unquote(html.unescape(href))))
    for href in set(LINK.findall(markup))
}
links = sorted(quote(target) for target in targets if target != page)
text = html.unescape(TAG.sub(" ", markup))
words = sorted({word.lower() for word in re.findall("[A-Za-z]+", text)})
print(quote(page), " ".join(links), " ".join(words), sep="\t")
