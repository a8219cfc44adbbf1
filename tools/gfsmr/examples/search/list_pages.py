"""Usage: list_pages.py SITE DIR

Prints the name of each page below SITE, and leaves in DIR a symbolic link to each.
A job that reads DIR so gets every page and no other file, however many there are.
"""

import hashlib
import os
import sys
from urllib.parse import quote

site, directory = sys.argv[1:]
links = {}
for parent, _, names in os.walk(site):
    for path in (os.path.join(parent, name) for name in names if name.endswith(".html")):
        if os.path.isfile(path) and not os.path.islink(path):
            links[hashlib.sha256(os.fsencode(path)).hexdigest()] = path
            print(quote(os.path.relpath(path, site)))

os.makedirs(directory, exist_ok=True)
existing = set(os.listdir(directory))
for name in existing - links.keys():
    os.remove(os.path.join(directory, name))
for name in links.keys() - existing:
    os.symlink(links[name], os.path.join(directory, name))
