package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestTheOldFileStaysUntilTheNewOneIsWhole(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "f")
	holds := func(when, want string) {
		t.Helper()
		if got, _ := os.ReadFile(name); string(got) != want {
			t.Errorf("%s, the file has %q, want %q", when, got, want)
		}
	}
	for _, step := range []struct {
		old, text, want string
		mode, wantMode  os.FileMode
		failure         error
	}{
		{"", "first", "first", 0o644, 0o644, nil},
		{"first", "part", "first", 0o600, 0o644, errors.New("the source broke off")},
		{"first", "second", "second", 0o600, 0o600, nil},
	} {
		err := Replace(name, step.mode, func(file *os.File) error {
			_, err := file.WriteString(step.text)
			holds("while "+step.text+" is written", step.old)
			return errors.Join(err, step.failure)
		})
		if !errors.Is(err, step.failure) {
			t.Fatalf("writing %s: got %v, want %v", step.text, err, step.failure)
		}
		holds("after "+step.text, step.want)
		if info, err := os.Stat(name); err != nil || info.Mode() != step.wantMode {
			t.Errorf("after %s, the file is %v (%v), want mode %v", step.text, info, err, step.wantMode)
		}
		if names, _ := os.ReadDir(dir); len(names) != 1 {
			t.Errorf("after %s, the directory has %v", step.text, names)
		}
	}
}
