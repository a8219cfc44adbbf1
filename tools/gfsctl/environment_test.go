package main

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gfs/gfs/tools/internal/cli"
)

// seen runs a command as far as its work, and returns the flags that are set by then.
func seen(t *testing.T, args string) string {
	root := rootCommand()
	cmd, _, err := root.Find(strings.Fields(args))
	if err != nil {
		t.Fatal(err)
	}
	var flags []string
	cmd.RunE = func(*cobra.Command, []string) error {
		cmd.Flags().Visit(func(f *pflag.Flag) { flags = append(flags, f.Name+"="+f.Value.String()) })
		return nil
	}
	root.SetArgs(strings.Fields(args))
	root.SetOut(io.Discard)
	if code := cli.Run(t.Context(), root); code != 0 {
		t.Errorf("%s: status %d", args, code)
	}
	return strings.Join(flags, " ")
}

func TestVariablesReachOnlyTheirOwnCommands(t *testing.T) {
	const cluster = "keys=k masters=m:1"
	for args, want := range map[string]string{
		"up":                  "port=9",
		"down":                "",
		"keys issue a":        cluster + " valid=1h0m0s",
		"keys token gateway":  cluster,
		"snapshot create a b": cluster,
		"rm a":                cluster,
		"gateway":             "keys=k log-level=warn masters=m:1 root=/r",
		"mount a":             "keys=k log-level=warn masters=m:1 read-only=true",
		"masterd":             "dir=d keys=k listen=l:1 log-level=warn",
		"chunkd":              "dir=[d] keys=k listen=l:2 log-level=warn masters=m:1",
	} {
		for name, value := range map[string]string{
			"MASTERS": "m:1", "KEYS": "k", "DIR": "d", "LISTEN": "l:1", "READ_ONLY": "true", "USER": "u", "RECURSIVE": "true",
			"ROOT": "/mnt", "BIN": "b", "TEST_DIR": "t", "LOG_LEVEL": "warn",
			"UP_PORT": "9", "KEYS_ISSUE_VALID": "1h", "GATEWAY_ROOT": "/r", "CHUNKD_LISTEN": "l:2",
		} {
			t.Setenv("GFS_"+name, value)
		}
		if got := seen(t, args); got != want {
			t.Errorf("%s got %q, want %q", args, got, want)
		}
		left := slices.DeleteFunc(os.Environ(), func(s string) bool { return !strings.HasPrefix(s, "GFS_") })
		if !slices.Equal(left, []string{"GFS_LOG_LEVEL=warn"}) {
			t.Errorf("the children of %s would get %q", args, left)
		}
	}
}

func TestEveryDurationTakesDaysAndWeeks(t *testing.T) {
	for args, want := range map[string]string{
		"snapshot schedule add a b c --every 1d":       "every=24h0m0s",
		"backup --keep 1w1.5d":                         "keep=204h0m0s",
		"masterd --dir d --listen l:1 --trash-time 2w": "trash-time=336h0m0s",
	} {
		if got := seen(t, args); !strings.Contains(got, want) {
			t.Errorf("%s got %q, want %q", args, got, want)
		}
	}
}
