package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fs"
)

// intercept gives each error the code that tells Kubernetes what to do next, and logs it.
// It never logs a whole request, which may have secrets.
func intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	reply, err := handle(ctx, request)
	if err == nil {
		slog.Debug("done", "call", path.Base(info.FullMethod))
		return reply, nil
	}
	if _, hasCode := status.FromError(err); !hasCode {
		err = status.Error(codeOf(err), err.Error())
	}
	slog.Warn("a call failed", "call", path.Base(info.FullMethod), "error", err)
	return nil, err
}

func codeOf(err error) codes.Code {
	switch {
	case errors.Is(err, fs.ErrUnavailable), errors.Is(err, fs.ErrUnknownOutcome), errors.Is(err, fs.ErrExpired):
		return codes.Unavailable
	case errors.Is(err, fs.ErrNoSpace), errors.Is(err, fs.ErrQuota):
		return codes.ResourceExhausted
	case errors.Is(err, fs.ErrNotEmpty):
		return codes.FailedPrecondition
	case errors.Is(err, os.ErrPermission):
		return codes.PermissionDenied
	}
	return codes.Internal
}

// need refuses a request that lacks a field.
func need(given bool, field string) error {
	if !given {
		return status.Errorf(codes.InvalidArgument, "the request lacks %s", field)
	}
	return nil
}

// turns lets one call at a time work on each name. Kubernetes repeats a call that takes long.
type turns struct {
	mu   sync.Mutex               // Guards busy.
	busy map[string]chan struct{} // Each is closed when its turn ends.
}

// take waits for a name's turn, for as long as the caller does, and then runs work.
func (t *turns) take(ctx context.Context, name string, work func() error) error {
	for {
		t.mu.Lock()
		ended, taken := t.busy[name]
		if !taken {
			break
		}
		t.mu.Unlock()
		select {
		case <-ended:
		case <-ctx.Done():
			return status.Errorf(codes.Aborted, "another call is working on %s", name)
		}
	}
	if t.busy == nil {
		t.busy = map[string]chan struct{}{}
	}
	t.busy[name] = make(chan struct{})
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		close(t.busy[name])
		delete(t.busy, name)
	}()
	return work()
}
