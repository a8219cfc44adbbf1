package input

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/record"
	"github.com/gfs/gfs/tools/gfsmr/internal/mrtest"
)

func listed(t *testing.T, data string) File {
	path := mrtest.Write(t, t.TempDir()+"/file", data)
	files, err := List(path, path)
	mrtest.Must(t, err)
	return files[0]
}

func readSplits(t *testing.T, file File, format Format, limit int) string {
	splits, err := Splits(file, format, int64(limit))
	mrtest.Must(t, err)
	opened, err := os.Open(file.Path)
	mrtest.Must(t, err)
	defer opened.Close()
	var all strings.Builder
	for _, split := range splits {
		mrtest.Must(t, split.Copy(&all, opened))
	}
	return all.String()
}

func TestSplitsNeverCutOrRepeatALine(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"a", "bcd", "\n", "\r\n", "\r", "\ufeff", "\xe9"}
	for range 100 {
		var text string
		for range random.IntN(16) {
			text += pieces[random.IntN(len(pieces))]
		}
		want := strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
		if want != "" && !strings.HasSuffix(want, "\n") {
			want += "\n"
		}
		file := listed(t, text)
		for _, limit := range []int{1, 2, 3, 7, 100} {
			if got := readSplits(t, file, Text, limit); got != want {
				t.Fatalf("%q in splits of %d: got %q, want %q", text, limit, got, want)
			}
		}
	}
}

func TestCRLFAcrossBlocks(t *testing.T) {
	line := strings.Repeat("x", blockSize-1)
	mrtest.Equal(t, readSplits(t, listed(t, line+"\r\nend\r\n"), Auto, 1<<20), line+"\nend\n")
}

func TestSplitsNeverCutOrRepeatARecord(t *testing.T) {
	var data []byte
	var want string
	for _, payload := range [][]byte{[]byte("a\nb"), nil, record.Append(nil, []byte("inner")), {0xff}} {
		data = record.Append(data, payload)
		want += base64.StdEncoding.EncodeToString(payload) + "\n"
	}
	file := listed(t, string(data))
	for limit := 1; limit <= len(data); limit += 4 {
		mrtest.Equal(t, readSplits(t, file, RecordsBase64, limit), want)
	}
}

func TestFileThatChangesAfterItIsListed(t *testing.T) {
	file := listed(t, "one\ntwo\n")
	mrtest.Write(t, file.Path, "one\ntwo\nthree\n")
	mrtest.Equal(t, readSplits(t, file, Auto, 100), "one\ntwo\n")

	mrtest.Must(t, os.Truncate(file.Path, 4))
	opened, err := os.Open(file.Path)
	mrtest.Must(t, err)
	defer opened.Close()
	err = Split{File: file, Format: Text, End: file.Size}.Copy(&strings.Builder{}, opened)
	if err == nil || !strings.Contains(err.Error(), "shrank") {
		t.Fatalf("reading a file that shrank: %v", err)
	}
}

func TestSplitsFollowChunks(t *testing.T) {
	for name, c := range map[string]struct {
		pages map[string]string
		want  string
	}{
		"no locations": {nil, "0-80[] 80-160[] 160-200[] "},
		"chunks of unequal length": {
			map[string]string{"": "0 30 a:1,b:1\n30 80 b:1,c:1\n110 40 c:1\n150 50 [::1]:1\n"},
			"0-30[a b] 30-110[b c] 110-150[c] 150-200[::1] ",
		},
		"two pages, a hole, and a chunk that has grown": {
			map[string]string{"": "0 80 a:1\n", ".80": "130 90 b:1\n"},
			"0-80[a] 80-130[] 130-200[b] ",
		},
		"small pieces join, and count by their bytes": {
			map[string]string{"": "0 2 a:1\n2 3 b:1\n5 70 c:1,c:2\n75 5 c:1\n80 80 \n"},
			"0-80[c] 80-160[] 160-200[] ",
		},
	} {
		t.Run(name, func(t *testing.T) {
			file := listed(t, strings.Repeat("x", 200))
			for suffix, page := range c.pages {
				mrtest.Must(t, unix.Setxattr(file.Path, locationsAttribute+suffix, []byte(page), 0))
			}
			splits, err := Splits(file, Auto, 80)
			mrtest.Must(t, err)
			var got string
			for _, s := range splits {
				got += fmt.Sprintf("%d-%d%v ", s.Start, s.End, s.Hosts)
			}
			mrtest.Equal(t, got, c.want)
		})
	}
}
