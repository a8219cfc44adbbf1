package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// handleSignals returns a context that SIGINT, SIGTERM and SIGHUP end. After that SIGINT
// ends the process, but the others do not: scripts repeat them, and the program may be
// committing.
//
// A SIGHUP that is ignored at the start stays so, since that is what nohup is for. A shell
// starts every background job with SIGINT ignored, and kill -INT must stop those too.
func handleSignals() context.Context {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	inBackground := signal.Ignored(os.Interrupt)
	ctx, _ := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, func() {
		if !inBackground {
			signal.Reset(os.Interrupt)
			return
		}
		// Reset would have the signal ignored again.
		again := make(chan os.Signal, 1)
		signal.Notify(again, os.Interrupt)
		<-again
		os.Exit(128 + int(syscall.SIGINT)) // What a shell reports for a death by SIGINT.
	})
	// A client that died of a closed pipe would hold others up until its lease ran out.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return ctx
}
