//go:build deploy

package deploy

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// terminal is the operator's one shell, which keeps its variables and functions.
type terminal struct {
	host
	keyboard io.Writer
	screen   *os.File
}

func (h host) login(t *testing.T) *terminal {
	screen, output, err := os.Pipe()
	cluster.Must(t, err)
	defer output.Close()
	cmd := h.shell(t.Context())
	cmd.Stdout, cmd.Stderr = output, output
	keyboard, err := cmd.StdinPipe()
	cluster.Must(t, err)
	cluster.Must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Wait(), screen.Close() })
	return &terminal{h, keyboard, screen}
}

// enter returns what commands print. All must succeed.
func (term *terminal) enter(t *testing.T, commands string) string {
	t.Helper()
	const prompt = "ready for more"
	cluster.Must(t, os.WriteFile(term.path("/tmp/typed"), []byte(commands), 0o600))
	// set -e lets a failure pass on the left of &&, but not as the status of the whole.
	_, err := fmt.Fprintf(term.keyboard, ". /tmp/typed </dev/null; echo %s\n", prompt)
	cluster.Must(t, err)
	cluster.Must(t, term.screen.SetReadDeadline(time.Now().Add(patience)))
	var shown strings.Builder
	lines := bufio.NewScanner(term.screen)
	for lines.Scan() {
		if last, done := strings.CutSuffix(lines.Text(), prompt); done {
			return shown.String() + last
		}
		shown.WriteString(lines.Text() + "\n")
	}
	t.Fatalf("these commands failed (%v):\n%s\n%s", lines.Err(), commands, &shown)
	return ""
}
