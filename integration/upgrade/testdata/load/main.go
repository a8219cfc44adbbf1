// Command load works in a cluster, through the library or under a mount, until its
// input ends. It prints the number of each round that it has finished, and fails at
// the first error or wrong answer. It is built against each release's library.
//
//	load NAME [MOUNTPOINT]
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/gfs/gfs/fs"
)

// files is what the library and a mount have in common.
type files struct {
	write   func(name string, data []byte) error
	read    func(name string) ([]byte, error)
	link    func(from, to string) error
	rename  func(from, to string) error
	append  func(record []byte) error
	release func() error
}

func library(ctx context.Context) files {
	client, err := fs.Dial(ctx, fs.Config{Masters: strings.Split(os.Getenv("GFS_MASTERS"), ","), Keys: os.Getenv("GFS_KEYS")})
	check(err)
	records, err := client.OpenFile(ctx, "records", os.O_WRONLY|os.O_CREATE, 0o644)
	check(err)
	return files{
		write:   func(name string, data []byte) error { return client.WriteFile(ctx, name, data, 0o644) },
		read:    func(name string) ([]byte, error) { return client.ReadFile(ctx, name) },
		link:    func(from, to string) error { return client.Snapshot(ctx, from, to, false) },
		rename:  func(from, to string) error { return client.Rename(ctx, from, to) },
		append:  func(record []byte) error { _, err := records.RecordAppend(record); return err },
		release: func() error { return errors.Join(records.Close(), client.Close()) },
	}
}

func mounted(dir string) files {
	check(os.Chdir(dir))
	records, err := os.OpenFile("records", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	check(err)
	return files{
		write:   func(name string, data []byte) error { return os.WriteFile(name, data, 0o644) },
		read:    os.ReadFile,
		link:    os.Link,
		rename:  os.Rename,
		append:  func(record []byte) error { _, err := records.Write(record); return cmp.Or(err, records.Sync()) },
		release: records.Close,
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	name, ended := os.Args[1], make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(ended)
	}()
	var f files
	if len(os.Args) > 2 {
		f = mounted(os.Args[2])
	} else {
		f = library(context.Background())
	}
	for round := 0; ; round++ {
		record := fmt.Appendln(nil, name, round)
		data, kept := bytes.Repeat(record, 1+round%5*3000), fmt.Sprint(name, ".", round%10)
		check(f.write(name+".new", data))
		check(f.link(name+".new", name+".link"))
		check(f.rename(name+".link", kept))
		check(f.rename(name+".new", name+".last"))
		got, err := f.read(kept)
		if check(err); !bytes.Equal(got, data) {
			log.Fatalf("%s is not what was written", kept)
		}
		check(f.append(record))
		fmt.Println(round)
		select {
		case <-ended:
			check(f.release())
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
}
