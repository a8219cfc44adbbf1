package cluster

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// Takeovers returns how often gfsctl remount has replaced the mount's program, in all its runs.
func (m *Mount) Takeovers() int { return strings.Count(m.Log(), "took over the mount") }

// Remount runs gfsctl remount, and returns what that says if it fails. Unlike Ctl, it
// gives the command none of the test's descriptors, closing which would commit their files.
func (m *Mount) Remount() error {
	output := filepath.Join(m.cluster.Dir, m.Name+".remount")
	defer os.Remove(output)
	process, err := spawn([]string{"gfsctl", "remount", m.Path}, output, 0)
	if err != nil {
		return err
	} else if state, err := process.Wait(); err != nil || state.Success() {
		return err
	}
	said, _ := os.ReadFile(output)
	return errors.New(strings.TrimSpace(string(said)))
}
