package deploy

import (
	"debug/buildinfo"
	"regexp"
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// testManPages compares some pages, as man shows them, with the commands' help.
func testManPages(t *testing.T, h host) {
	cluster.NeedProgram(t, "man", "man-db")
	flags := regexp.MustCompile(`(?m)^ +(--[a-z-]+)|\bGFS_[A-Z_]+`)
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, command := range []string{"masterd", "chunkd", "gfsmr", "s3d", "gfsctl", "gfsctl mount", "gfsctl cp", "gfsctl keys issue", "gfsctl snapshot schedule add"} {
		help := h.run(t, command+" --help")
		page := oneLine(h.run(t, "MANWIDTH=2000 man "+strings.ReplaceAll(command, " ", "-")))
		description, _, _ := strings.Cut(help, "\nUsage:")
		_, examples, _ := strings.Cut(help, "\nExamples:")
		examples, _, _ = strings.Cut(examples, "\n\n")
		cluster.Contains(t, page, oneLine(description), oneLine(examples))
		for _, name := range flags.FindAllString(help, -1) {
			cluster.Contains(t, page, strings.TrimSpace(name))
		}
	}
}

// testNotices compares the notices with what the programs say that they are built from.
func testNotices(t *testing.T, h host) {
	notices := h.run(t, "cat /usr/share/doc/gfs/third-party-notices.txt")
	want := []string{"Mozilla Public License", "google.golang.org/grpc@", "NOTICE"}
	for _, program := range []string{"gfsctl", "masterd", "chunkd", "gfsmr", "s3d", "gfs-csi"} {
		info, err := buildinfo.ReadFile(h.path("/usr/bin/" + program))
		cluster.Must(t, err)
		want = append(want, info.GoVersion+": LICENSE")
		for _, module := range info.Deps {
			want = append(want, module.Path+"@"+module.Version+": ")
		}
	}
	for _, part := range want {
		if !strings.Contains(notices, part) {
			t.Errorf("the notices lack %q", part)
		}
	}
}
