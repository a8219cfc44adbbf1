package transfer

import (
	"context"
	"errors"
	"os"
	"testing"
)

func TestAnInterruptedCopyLeavesTheDestination(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(dir+"/from", make([]byte, 3*bufferSize), 0o600), os.WriteFile(dir+"/to", []byte("good"), 0o600)); err != nil {
		t.Fatal(err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	there, _ := os.Lstat(dir + "/to")
	copier := Copier{Options: Options{Progress: func(n int64) {
		if n > 0 {
			interrupt()
		}
	}}}
	err := copier.File(ctx, Place{Store: Local{}, Path: dir + "/from"}, Place{Store: Local{}, Path: dir + "/to"}, there)
	got, _ := os.ReadFile(dir + "/to")
	if names, _ := os.ReadDir(dir); !errors.Is(err, context.Canceled) || string(got) != "good" || len(names) != 2 {
		t.Errorf("got %v, with %.10q in the destination and %v in its directory", err, got, names)
	}
}
