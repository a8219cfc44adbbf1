package store

import (
	"math/rand/v2"
	"sync"

	"github.com/gfs/gfs/fs/host/simhost"
)

// testDisk is a simulated disk whose operations a test can watch and fail.
type testDisk struct {
	*simhost.Disk
	mu      sync.Mutex // Lets one operation at a time use the fields below.
	fault   func(op string) error
	ignored string // An operation that succeeds and does nothing.
	open    int
}

func newDisk() *testDisk { return &testDisk{Disk: simhost.NewDisk()} }

func (d *testDisk) afterPowerLoss(rng *rand.Rand) *testDisk {
	return &testDisk{Disk: d.AfterPowerLoss(rng)}
}

func (d *testDisk) dir() Dir { return Dir{Disk: d.Open(d.before), Path: "."} }

func (d *testDisk) before(op, _ string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fault != nil {
		if err := d.fault(op); err != nil {
			return err
		}
	}
	switch op {
	case d.ignored:
		return simhost.ErrPretend
	case "open", "create":
		d.open++
	case "close":
		d.open--
	}
	return nil
}

// holding returns the disk that has a chunk's replica.
func holding(disks []*testDisk, handle uint64) *testDisk {
	for _, disk := range disks {
		if _, has := disk.Files()[nameOf(handle)]; has {
			return disk
		}
	}
	return nil
}
