package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
)

// piece is a range of a file that lies in one chunk.
type piece struct {
	Offset   int64    `json:"offset"`
	Length   int64    `json:"length"`
	Chunk    string   `json:"chunk"`
	Replicas []string `json:"replicas"`
	handle   uint64
	extents  []fs.Extent // That it is made of.
}

// fileInfo is what info says of one path.
type fileInfo struct {
	entry
	Coding codingPolicy `json:"coding"`
	Coded  int64        `json:"coded"` // Of a regular file's stored bytes.
	Chunks []piece      `json:"chunks"`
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
	var coding fs.CodingInfo
	if info.Mode().IsRegular() {
		coding, err = measureCoding(ctx, client, t.path, 0)
	} else if client.Level() >= wire.CodingLevel {
		coding, err = client.Coding(ctx, t.path)
	}
	file := fileInfo{describe(t.arg, info), describeCoding(coding), coding.Coded, []piece{}}
	if err == nil && info.Mode().IsRegular() {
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
			printInfo(w, file)
		}); err != nil {
			return err
		}
	}
	return nil
}

// piecesOf returns where a file's data is, with neighbouring extents of one chunk, or of one shard, merged.
func piecesOf(ctx context.Context, client *fs.Client, name string) ([]piece, error) {
	pieces := []piece{}
	for e, err := range client.Extents(ctx, name, 0) {
		if err != nil {
			return nil, err
		}
		if n := len(pieces) - 1; n >= 0 && pieces[n].handle == e.Chunk && pieces[n].Offset+pieces[n].Length == e.Offset && sameServers(pieces[n].Replicas, e.Replicas) {
			pieces[n].Length, pieces[n].extents = pieces[n].Length+e.Length, append(pieces[n].extents, e)
		} else {
			pieces = append(pieces, piece{e.Offset, e.Length, fmt.Sprintf("%016x", e.Chunk), e.Replicas, e.Chunk, []fs.Extent{e}})
		}
	}
	return pieces, nil
}

func sameServers(a, b []string) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(address string) bool { return !slices.Contains(b, address) })
}

func printInfo(w io.Writer, file fileInfo) {
	e, pieces := file.entry, file.Chunks
	fmt.Fprintf(w, "path:\t%s\ntype:\t%s\nsize:\t%s (%d bytes, of which %d are stored)\n", e.Name, e.Type, sizeText(e.Size), e.Size, e.Stored)
	fmt.Fprintf(w, "mode:\t%s\nowner:\t%d:%d\nmodified:\t%s\ncopies:\t%d\n", e.Mode, e.UID, e.GID, timeText(e.Modified), e.Copies)
	if file.Coding.Data > 0 || file.Coded > 0 {
		fmt.Fprintf(w, "coding:\t%v\n", file.Coding)
	}
	if file.Coded > 0 {
		fmt.Fprintf(w, "coded:\t%s (%d bytes)\n", sizeText(file.Coded), file.Coded)
	}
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
