package webhdfs

import (
	"bytes"
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs"
)

func TestChecksumOfEachSize(t *testing.T) {
	data := bytes.Repeat([]byte("1234567"), blockSize/7+200)
	for size, want := range map[int]string{0: "MD5-of-0MD5-of-0CRC32", 513: "MD5-of-0MD5-of-512CRC32C", len(data): "MD5-of-131072MD5-of-512CRC32C"} {
		var digests [32]byte
		for i, block := range slices.Collect(slices.Chunk(data[:size], blockSize)) {
			var crcs []byte
			for piece := range slices.Chunk(block, 512) {
				crcs = binary.BigEndian.AppendUint32(crcs, crc32.Checksum(piece, castagnoli))
			}
			digest := md5.Sum(crcs)
			copy(digests[i*md5.Size:], digest[:])
		}
		algorithm, sum, err := hdfsChecksum(bytes.NewReader(data), int64(size))
		if err != nil || algorithm != want || hex.EncodeToString(sum[12:]) != fmt.Sprintf("%x", md5.Sum(digests[:])) {
			t.Errorf("%d bytes: %s %x, %v", size, algorithm, sum, err)
		}
	}
	if _, _, err := hdfsChecksum(strings.NewReader("short"), 6); err == nil {
		t.Error("a file that shrank has a checksum")
	}
}

func TestBlocksEndWhereHostsChangeOrAChunkWould(t *testing.T) {
	extents := func(yield func(fs.Extent, error) bool) {
		for i, hosts := range []string{"a b", "b a", "a b", "a c"} {
			if !yield(fs.Extent{Offset: int64(i) * blockSize / 2, Length: blockSize / 2, Replicas: strings.Fields(hosts)}, nil) {
				return
			}
		}
	}
	var got string
	err := eachBlock(extents, 0, 3*blockSize, func(b block) error {
		got += fmt.Sprintf("%d-%d%v ", b.start>>20, b.end>>20, b.replicas)
		return nil
	})
	if want := "0-64[a b] 64-96[a b] 96-128[a c] 128-192[] "; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestRequestPastTheLimitIsRefused(t *testing.T) {
	g := New(Config{Listen: "example.com:80"}).(*handler)
	for g.requests.Take("") == nil {
	}
	reply := httptest.NewRecorder()
	g.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, Prefix+"/?op=LISTSTATUS", nil))
	if reply.Code != http.StatusForbidden || !strings.Contains(reply.Body.String(), "RetriableException") {
		t.Errorf("got %d %s", reply.Code, reply.Body)
	}
}
