package leaseclock

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestALeaseEndsWhenEitherClockSaysSo(t *testing.T) {
	start := Now()
	end := start.Add(10 * time.Second)
	for name, c := range map[string]struct{ boot, wall, left time.Duration }{
		"running":                            {time.Second, time.Second, 9 * time.Second},
		"suspended":                          {time.Hour, time.Hour, 10*time.Second - time.Hour},
		"suspended, and wall clock set back": {time.Hour, 0, 10*time.Second - time.Hour},
		"paused, and wall clock set right":   {0, time.Hour, 10*time.Second - time.Hour},
		"running, and wall clock set back":   {time.Second, -time.Hour, 9 * time.Second},
	} {
		if left := end.Left(Time{start.Boot + c.boot, start.Wall + c.wall}); left != c.left {
			t.Errorf("%s: %v is left, want %v", name, left, c.left)
		}
	}
	if left := (Time{}).Left(start); left >= 0 {
		t.Errorf("the zero time has %v left", left)
	}
}

// A time namespace shifts CLOCK_BOOTTIME against CLOCK_MONOTONIC, as a suspension does.
func TestNowCountsASuspension(t *testing.T) {
	if os.Getenv("LEASECLOCK_CHILD") != "" {
		fmt.Println(int64(Now().Boot))
		return
	}
	child := exec.Command("unshare", "--user", "--map-root-user", "--time", "--boottime=86400", "--fork", os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "LEASECLOCK_CHILD=1")
	before := Now()
	out, err := child.CombinedOutput()
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("this needs unshare, and user and time namespaces: %v: %s", err, out)
	}
	var boot time.Duration
	if _, err := fmt.Sscan(string(out), &boot); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if passed := boot - before.Boot; passed < 24*time.Hour {
		t.Errorf("%v passed in a day of suspension", passed)
	}
}
