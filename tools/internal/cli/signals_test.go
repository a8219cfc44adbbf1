package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
)

// programs are run by Main in a process of their own. Each must get to its last line.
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
	"SIGHUP": func(cmd *cobra.Command) error {
		if !signal.Ignored(syscall.SIGHUP) {
			raise(syscall.SIGHUP)
			<-cmd.Context().Done()
		}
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
		Main(&cobra.Command{RunE: func(cmd *cobra.Command, _ []string) error {
			defer fmt.Fprint(os.Stderr, "finished")
			return program(cmd)
		}})
	}
	m.Run()
}

func TestSignalsLetAProgramFinish(t *testing.T) {
	reader, unread, err := os.Pipe()
	if err != nil || reader.Close() != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	for name := range programs {
		var said strings.Builder
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "CLI_TEST_PROGRAM="+name), unread, &said
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != 1 || said.String() != "finished" {
			t.Errorf("%s: got %v and %q", name, err, &said)
		}
	}
}
