package cli

import (
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// crashes are run by Main in a process of their own.
var crashes = map[string]struct {
	cause func()
	says  string
}{
	"panic": {func() { panic("a bug") }, "panic: a bug"},
	"panic in a goroutine": {func() {
		go panic("a bug")
		time.Sleep(time.Minute)
	}, "panic: a bug"},
	"concurrent map writes": {func() {
		runtime.GOMAXPROCS(2)
		shared := map[int]int{}
		write := func() {
			for i := 0; ; i++ {
				shared[i%1000] = i
			}
		}
		go write()
		write()
	}, "fatal error: concurrent map writes"},
	"stack overflow": {func() {
		debug.SetMaxStack(1 << 20)
		var recurse func()
		recurse = func() { recurse() }
		recurse()
	}, "fatal error: stack overflow"},
	"misused mutex": {func() { new(sync.Mutex).Unlock() }, "fatal error: sync: unlock"},
	"out of memory": {func() {
		_ = syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{})
		runtime.KeepAlive(make([]byte, 1<<30))
	}, "fatal error:"},
}

func TestCrashesAbortWithoutACore(t *testing.T) {
	for name, crash := range crashes {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -c "$(ulimit -Hc)"; exec "$0"`, os.Args[0])
			cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "CLI_TEST_CRASH="+name, "GOTRACEBACK=")
			said, err := cmd.CombinedOutput()
			if cmd.ProcessState == nil {
				t.Fatal(err)
			}
			status := cmd.ProcessState.Sys().(syscall.WaitStatus)
			if status.Signal() != syscall.SIGABRT || status.CoreDump() || !strings.Contains(string(said), crash.says) {
				t.Errorf("it ended with %v, and said:\n%.2000s", err, said)
			}
		})
	}
}
