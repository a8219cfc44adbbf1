// Package cli is what the programs share: exit statuses, signals, crashes, logs, and
// flags from the environment.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

type usageError struct{ error }

// Usagef returns an error that blames the command line, and so gives exit status 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// ErrReported gives exit status 1 with no message, after a report that said it all.
var ErrReported = errors.New("reported")

// Main runs a program and exits. SIGINT, SIGTERM and SIGHUP end the command's context.
func Main(root *cobra.Command) {
	abortOnCrash()
	if len(os.Args) == 3 && os.Args[1] == manualRequest {
		cobra.CheckErr(writeManual(root, os.Args[2]))
		return
	}
	os.Exit(Run(handleSignals(), root))
}

// Run runs a program, prints any error as one line, and returns the exit status:
// 0 for done, 1 for failed, 2 for wrong usage.
func Run(ctx context.Context, root *cobra.Command) int {
	root.SilenceErrors, root.SilenceUsage, root.DisableSuggestions = true, true, true
	addVersionFlag(root)
	root.SetUsageTemplate(root.UsageTemplate() + "{{if not .HasAvailableSubCommands}}{{environment .}}{{end}}")
	started := false
	prepare(root, func() { started = true })
	cmd, err := root.ExecuteContextC(ctx)
	_, misused := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case misused || !started:
		root.PrintErrf("%s: %s (see %s --help)\n", root.Name(), Line(err), cmd.CommandPath())
		return 2
	case !errors.Is(err, ErrReported) && !readerLeft(err):
		root.PrintErrf("%s: %s\n", root.Name(), Line(err))
	}
	return 1
}

// readerLeft reports whether err only says that a program such as head has seen enough.
func readerLeft(err error) bool {
	failure, ok := errors.AsType[*os.PathError](err)
	return ok && failure.Path == os.Stdout.Name() && errors.Is(failure, syscall.EPIPE)
}

// prepare has the environment read before anything looks at the flags, and started
// called once cobra has accepted them. It lets every duration take days and weeks.
func prepare(cmd *cobra.Command, started func()) {
	cmd.Flags().VisitAll(allowDays)
	cmd.PersistentFlags().VisitAll(allowDays)
	if run, check := cmd.RunE, cmd.Args; run != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := readEnvironment(cmd); err != nil || check == nil {
				return err
			}
			return check(cmd, args)
		}
		cmd.RunE = func(cmd *cobra.Command, args []string) error { started(); return run(cmd, args) }
	}
	for _, sub := range cmd.Commands() {
		prepare(sub, started)
	}
}

// Line returns an error's text as one line that is safe for a terminal.
func Line(err error) string {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && strings.Contains(err.Error(), "\n") {
		var parts []string
		for _, part := range joined.Unwrap() {
			parts = append(parts, Line(part))
		}
		return strings.Join(parts, "; ")
	}
	return escape(err.Error())
}
