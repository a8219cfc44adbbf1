package discover

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gfs/gfs/fs"
)

func TestInstalledCluster(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	name := filepath.Join(t.TempDir(), "cluster.env")
	if err := fillIn(&fs.Config{}, name); !errors.Is(err, ErrNoCluster) {
		t.Errorf("with no file: %v", err)
	}
	const good = "GFS_MASTERS=old:1\n GFS_MASTERS=\"a:1,b:1\"\n#GFS_MASTERS=c:1\nGFS_KEYS=/k"
	for _, c := range []struct {
		text  string
		given fs.Config
		want  string
	}{
		{good, fs.Config{}, "[a:1 b:1] /k <nil>"},
		{good, fs.Config{Keys: "mine"}, "[a:1 b:1] mine <nil>"},
		{good, fs.Config{Masters: []string{"b:1"}}, "[b:1] /k <nil>"},
		{good, fs.Config{Masters: []string{"other:1"}}, "[other:1]  <nil>"},
		{"GFS_MASTERS=\nGFS_KEYS=/k", fs.Config{}, "[]  " + ErrNoCluster.Error()},
		{"GFS_MASTERS=a", fs.Config{}, "[]  GFS_MASTERS in " + name + `: "a" is not HOST:PORT`},
		{"GFS_MASTERS=a", fs.Config{Masters: []string{"other:1"}}, "[other:1]  <nil>"},
	} {
		if err := os.WriteFile(name, []byte(c.text), 0o644); err != nil {
			t.Fatal(err)
		}
		err := fillIn(&c.given, name)
		if got := fmt.Sprintf("%v %s %v", c.given.Masters, c.given.Keys, err); got != c.want {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
	}
}
