package cli

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func run(t *testing.T, cmd *cobra.Command, env, args string) (string, int) {
	for setting := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	var said strings.Builder
	cmd.SetArgs(append([]string{}, strings.Fields(args)...))
	cmd.SetOut(&said)
	cmd.SetErr(&said)
	code := Run(t.Context(), cmd)
	return said.String(), code
}

func TestFlagsFromTheEnvironment(t *testing.T) {
	for _, c := range []struct {
		env, args string
		code      int
		says      string
	}{
		{"GFS_DIR=a GFS_DEAD_AFTER=3s", "", 0, `["a"] 3s`},
		{"GFS_DIR=a GFS_DEAD_AFTER=2w", "", 0, `["a"] 336h0m0s`},
		{"GFS_DIR=a", "--dead-after 1d12h", 0, `["a"] 36h0m0s`},
		{"GFS_DIR=a", "--dead-after 1y", 2, "such as 90s, 15m, 12h, 1d or 2w"},
		{"GFS_DIR=a", "--dead-after 99999w", 2, "give a duration"},
		{"", "--help", 0, "--dead-after duration   \n"},
		{"GFS_DIR=a GFS_DEAD_AFTER=bad", "--dir b --dead-after 1s", 0, `["b"] 1s`},
		{"GFS_DIR=a GFS_P_DIR=b GFS_DEAD_AFTER=", "", 0, `["b"] 0s`},
		{`GFS_DIR=a,"b,c",d"e`, "", 0, `["a" "b,c" "d\"e"] 0s`},
		{"GFS_DIR=a GFS_VERSION=1.2 GFS_HELP=me", "", 0, `["a"] 0s`},
		{"GFS_DIR=a,,b", "", 2, `p: GFS_DIR: "a,,b" is not a list`},
		{"GFS_DIR=a GFS_DEAD_AFTER=bad", "", 2, `p: GFS_DEAD_AFTER: invalid argument "bad"`},
		{"GFS_DIR=", "", 2, `required flag(s) "dir" not set`},
		{"GFS_DEAD_AFTER=bad", "--version", 0, "p " + ThisVersion().String() + "\n"},
		{"", "--help", 0, "\n  GFS_DEAD_AFTER GFS_DIR\n"},
	} {
		t.Run(c.env+" "+c.args, func(t *testing.T) {
			cmd := &cobra.Command{Use: "p"}
			dirs, after := cmd.Flags().StringArray("dir", nil, ""), cmd.Flags().Duration("dead-after", 0, "")
			_ = cmd.MarkFlagRequired("dir")
			cmd.RunE = func(*cobra.Command, []string) error {
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "%q %v", *dirs, *after)
				return err
			}
			if said, code := run(t, cmd, c.env, c.args); code != c.code || !strings.Contains(said, c.says) {
				t.Errorf("got %d, %q; want %d, %q", code, said, c.code, c.says)
			}
		})
	}
}

func TestLogs(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	program := func() *cobra.Command {
		return Logging(&cobra.Command{Use: "p", RunE: func(*cobra.Command, []string) error {
			slog.Info("quiet")
			slog.Warn("loud", "name", "a\nb")
			return nil
		}})
	}
	if said, _ := run(t, program(), "", ""); strings.Count(said, "\n") != 2 || !strings.Contains(said, `level=WARN msg=loud name="a\nb"`) {
		t.Errorf("as text: %q", said)
	}
	for _, args := range []string{"--log-format xml", "--log-level loud"} {
		if said, code := run(t, program(), "", args); code != 2 || !strings.Contains(said, "must be") {
			t.Errorf("%s: got %d, %q", args, code, said)
		}
	}
	said, _ := run(t, program(), "GFS_LOG_FORMAT=json", "--log-level warn")
	var line struct{ Msg, Name string }
	if err := json.Unmarshal([]byte(said), &line); err != nil || line.Msg != "loud" || line.Name != "a\nb" {
		t.Errorf("as JSON: %q, %v", said, err)
	}
}
