package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
)

func appendCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "append PATH",
		Short: "Append each line of standard input to a file, as one record",
		Long: `Append each line of standard input to a file, which is made if it is missing. Each
line lands whole, once and in order, whoever else appends.

Bytes are kept as they are, but a last line that has no newline gets one. A line can
be up to 16 MiB long, with its newline.`,
		Example: `  echo "job 17 done" | gfsctl append /gfs/events
  tail -F /var/log/syslog | gfsctl append gfs:/logs/all`,
		Args: cobra.ExactArgs(1),
		RunE: onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
			file, err := client.OpenFile(cmd.Context(), targets[0].path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666&^umask())
			if err != nil {
				return err
			}
			taken, err := appendLines(cmd.Context(), file, cmd.InOrStdin())
			if lost := file.Close(); lost != nil {
				return fmt.Errorf("%w; the last lines may not have been appended", lost)
			} else if err != nil {
				return fmt.Errorf("%w; lines appended: %d", err, taken)
			}
			return nil
		}, writes),
	}
}

// appendLines returns how many lines it handed to the file.
func appendLines(ctx context.Context, file *fs.File, input io.Reader) (int, error) {
	// The pipe lets a signal or a lost record end a read that waits for input.
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { _, err := io.Copy(writer, input); writer.CloseWithError(err) }()
	defer context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })()

	// Waiting for a record is what sends it without delay, with all those before it.
	newest := make(chan fs.Append, 1)
	var waiter sync.WaitGroup
	defer waiter.Wait()
	defer close(newest)
	waiter.Go(func() {
		for pending := range newest {
			if _, err := pending.Wait(); err != nil {
				writer.CloseWithError(err)
			}
		}
	})
	return eachLine(reader, fs.MaxRecord, func(line []byte) error {
		pending, err := file.StartAppend(line)
		if err == nil {
			select {
			case <-newest:
			default:
			}
			newest <- pending
		}
		return err
	})
}

// eachLine calls take with each line and its newline, and returns how many it
// took. A line that an error cuts short is left out.
func eachLine(input io.Reader, limit int, take func([]byte) error) (taken int, _ error) {
	for lines := bufio.NewReaderSize(input, limit); ; taken++ {
		line, err := lines.ReadSlice('\n')
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return taken, fmt.Errorf("line %d is longer than a record can be (%d bytes, with its newline)", taken+1, limit)
		case err == io.EOF && len(line) > 0:
			line = append(line, '\n')
		case err == io.EOF:
			return taken, nil
		case err != nil:
			return taken, err
		}
		if err := take(line); err != nil {
			return taken, err
		}
	}
}

func umask() os.FileMode {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return os.FileMode(mask)
}
