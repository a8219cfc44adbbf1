package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
)

// piece is a range of a file that lies in one chunk.
type piece struct {
	Offset   int64    `json:"offset"`
	Length   int64    `json:"length"`
	Chunk    string   `json:"chunk"`
	Replicas []string `json:"replicas"`
	handle   uint64
}

// fileInfo is what info says of one path.
type fileInfo struct {
	entry
	Chunks []piece `json:"chunks"`
}

func infoCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "info PATH...",
		Short: "Describe files, and say which chunkservers hold them",
		Long:  "Describe files, and say which chunkservers hold them. As JSON, each is an object of its own.",
		Example: `  gfsctl info /gfs/logs/today
  gfsctl info /gfs/logs/* --json | jq '.chunks[].replicas'`,
		Args: cobra.MinimumNArgs(1),
		RunE: onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
			return gather(cmd, targets,
				func(t target) (fileInfo, error) { return infoOf(cmd.Context(), client, t) },
				func(files []fileInfo) error { return reportInfo(cmd, files) })
		}, reads),
	})
}

func infoOf(ctx context.Context, client *fs.Client, t target) (fileInfo, error) {
	info, err := client.Stat(ctx, t.path)
	if err != nil {
		return fileInfo{}, err
	}
	file := fileInfo{describe(t.arg, info), []piece{}}
	if info.Mode().IsRegular() {
		file.Chunks, err = piecesOf(ctx, client, t.path)
	}
	return file, err
}

func reportInfo(cmd *cobra.Command, files []fileInfo) error {
	for i, file := range files {
		if err := report(cmd, file, func(w io.Writer) {
			if i > 0 {
				fmt.Fprintln(w)
			}
			printInfo(w, file.entry, file.Chunks)
		}); err != nil {
			return err
		}
	}
	return nil
}

// piecesOf returns where a file's data is, with neighbouring extents of one chunk merged.
func piecesOf(ctx context.Context, client *fs.Client, name string) ([]piece, error) {
	pieces := []piece{}
	for e, err := range client.Extents(ctx, name, 0) {
		if err != nil {
			return nil, err
		}
		if n := len(pieces) - 1; n >= 0 && pieces[n].handle == e.Chunk && pieces[n].Offset+pieces[n].Length == e.Offset {
			pieces[n].Length += e.Length
		} else {
			pieces = append(pieces, piece{e.Offset, e.Length, fmt.Sprintf("%016x", e.Chunk), e.Replicas, e.Chunk})
		}
	}
	return pieces, nil
}

func printInfo(w io.Writer, e entry, pieces []piece) {
	fmt.Fprintf(w, "path:\t%s\ntype:\t%s\nsize:\t%s (%d bytes, of which %d are stored)\n", e.Name, e.Type, sizeText(e.Size), e.Size, e.Stored)
	fmt.Fprintf(w, "mode:\t%s\nowner:\t%d:%d\nmodified:\t%s\ncopies:\t%d\n", e.Mode, e.UID, e.GID, timeText(e.Modified), e.Copies)
	if e.ReadOnly {
		fmt.Fprintln(w, "read-only:\tpart of a snapshot")
	}
	if len(pieces) > 0 {
		fmt.Fprintln(w, "\nOFFSET\tLENGTH\tCHUNK\tREPLICAS")
	}
	for _, p := range pieces {
		fmt.Fprintf(w, "%d\t%d\t%s\t%s\n", p.Offset, p.Length, p.Chunk, strings.Join(p.Replicas, " "))
	}
}
