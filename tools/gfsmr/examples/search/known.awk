# Passes the crawl on, without the links to pages that the file $NAMES does not list.
# An empty page gets no mapper, so its line is added here.
BEGIN {
	FS = "\t"
	while ((getline page < ENVIRON["NAMES"]) > 0) known[page] = 1
}
{
	links = ""
	n = split($2, targets, " ")
	for (i = 1; i <= n; i++) if (targets[i] in known) links = links (links == "" ? "" : " ") targets[i]
	print $1 "\t" links "\t" $3
	crawled[$1] = 1
}
END { for (page in known) if (!(page in crawled)) print page "\t\t" }
