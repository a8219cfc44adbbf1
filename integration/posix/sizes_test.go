package posix

import (
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// To tell the kernel that an ACL may have changed voids a size that is on its way.
func TestAReaderWhoseKernelHasTheACLMissesNoAppend(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	p := pair{t, s.A, s.B}
	p.write(p.b+"/log", "")
	reader, writer := p.open(p.a+"/log", os.O_RDONLY), p.open(p.b+"/log", os.O_WRONLY|os.O_APPEND)
	var size atomic.Int64
	add := func() {
		if _, err := writer.WriteString("x"); err != nil {
			t.Error(err)
		} else if err := writer.Sync(); err != nil {
			t.Error(err)
		}
		size.Add(1)
	}
	for round := range 150 {
		add()
		committed := size.Load()
		p.gives("reading no ACL", second(unix.Fgetxattr(fd(reader), "system.posix_acl_access", nil)), unix.ENODATA)
		var rival sync.WaitGroup
		rival.Go(add)
		time.Sleep(time.Duration(round) * 20 * time.Microsecond) // Some round meets the rival's commit.
		_, err := reader.ReadAt(make([]byte, 1), committed-1)
		rival.Wait()
		p.must(err)
	}
}
