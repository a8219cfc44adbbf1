package fuse

import (
	"syscall"
	"testing"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/wire"
)

// These are of kernels that the integration tests may not be run on.

func TestAReaderBesideAnAppenderAvoidsTheCacheOnlyIfItCanStillBeMapped(t *testing.T) {
	for capabilities, want := range map[uint64]bool{0: false, gofuse.CAP_DIRECT_IO_ALLOW_MMAP: true} {
		d, attr := &driver{kernel: newKernel(&device{}, nil, wire.RootIno)}, &wire.Attr{Ino: 2}
		d.kernel.device.terms.Capabilities, d.kernel.inodes[attr.Ino] = capabilities, &inode{}
		direct := func(flags uint32) bool {
			var out gofuse.OpenOut
			d.giveFile(nil, attr, flags, &out)
			return out.OpenFlags&gofuse.FOPEN_DIRECT_IO != 0
		}
		if !direct(syscall.O_WRONLY | syscall.O_APPEND) {
			t.Errorf("with capabilities %#x, an appender uses the cache", capabilities)
		}
		same(t, "whether a writer avoids the cache", direct(syscall.O_WRONLY), want)
		if got := direct(syscall.O_RDONLY); got != want {
			t.Errorf("with capabilities %#x, a reader avoids the cache: got %v, want %v", capabilities, got, want)
		}
	}
}

func TestTheLargestWholeAppendIsOneRequestAtAnyPageSize(t *testing.T) {
	for pageSize, want := range map[int]int{4 << 10: 256, 16 << 10: 65, 64 << 10: 17} {
		lastByte := pageSize - 1 + maxWholeAppend - 1
		if touched, got := lastByte/pageSize+1, maxWrite(pageSize)/pageSize; got != want || got < touched {
			t.Errorf("a request has %d pages of %d bytes, want %d; a record may touch %d", got, pageSize, want, touched)
		}
	}
}
