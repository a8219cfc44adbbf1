package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

// programs are run by Main in a process of their own.
var programs = map[string]func(*cobra.Command) error{
	"SIGTERM again": func(cmd *cobra.Command) error {
		raise(syscall.SIGTERM)
		<-cmd.Context().Done()
		for range 1000 {
			raise(syscall.SIGTERM)
			runtime.Gosched()
		}
		return ErrReported
	},
	"SIGINT": func(cmd *cobra.Command) error {
		raise(syscall.SIGINT)
		<-cmd.Context().Done()
		return ErrReported
	},
	"SIGINT again": func(*cobra.Command) error {
		for {
			raise(syscall.SIGINT)
			time.Sleep(time.Millisecond)
		}
	},
	"SIGHUP": func(cmd *cobra.Command) error {
		raise(syscall.SIGHUP)
		if signal.Ignored(syscall.SIGHUP) {
			raise(syscall.SIGTERM)
		}
		<-cmd.Context().Done()
		return context.Cause(cmd.Context())
	},
	"SIGQUIT": func(cmd *cobra.Command) error {
		raise(syscall.SIGQUIT)
		<-cmd.Context().Done()
		return ErrReported
	},
	"closed pipe": func(cmd *cobra.Command) error {
		_, err := io.WriteString(cmd.OutOrStdout(), "unread")
		return err
	},
}

func raise(s syscall.Signal) { _ = syscall.Kill(os.Getpid(), s) }

func TestMain(m *testing.M) {
	if crash, ok := crashes[os.Getenv("CLI_TEST_CRASH")]; ok {
		Main(&cobra.Command{Run: func(*cobra.Command, []string) { crash.cause() }})
	}
	if program := programs[os.Getenv("CLI_TEST_PROGRAM")]; program != nil {
		Main(&cobra.Command{Use: "p", RunE: func(cmd *cobra.Command, _ []string) error {
			defer fmt.Fprint(os.Stderr, "finished")
			return program(cmd)
		}})
	}
	m.Run()
}

// TestSignals sets what each program inherits, since the tests may run under nohup or in the background.
func TestSignals(t *testing.T) {
	reader, unread, err := os.Pipe()
	if err != nil || reader.Close() != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	const usual, ignored = "--default-signal", "--ignore-signal=HUP,INT,QUIT,PIPE,TERM"
	for _, c := range []struct{ program, inherits, ends, says string }{
		{"SIGTERM again", usual, "exit status 1", "^finished$"},
		{"SIGTERM again", ignored, "exit status 1", "^finished$"},
		{"SIGINT", usual, "exit status 1", "^finished$"},
		{"SIGINT", ignored, "exit status 1", "^finished$"},
		{"SIGINT again", usual, "signal: interrupt", "^$"},
		{"SIGINT again", ignored, "exit status 130", "^$"},
		{"SIGHUP", usual, "exit status 1", "^finishedp: hangup"},
		{"SIGHUP", ignored, "exit status 1", "^finishedp: terminated"},
		{"SIGQUIT", usual, "signal: aborted", "^SIGQUIT"},
		{"SIGQUIT", ignored, "signal: aborted", "^SIGQUIT"},
		{"closed pipe", usual, "exit status 1", "^finished$"},
		{"closed pipe", ignored, "exit status 1", "^finished$"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		var said strings.Builder
		cmd := exec.CommandContext(ctx, "env", c.inherits, "CLI_TEST_PROGRAM="+c.program, os.Args[0])
		cmd.Stdout, cmd.Stderr = unread, &said
		if err := cmd.Run(); fmt.Sprint(err) != c.ends || !regexp.MustCompile(c.says).MatchString(said.String()) {
			t.Errorf("%+v: got %v and %.200q", c, err, &said)
		}
		cancel()
	}
}
