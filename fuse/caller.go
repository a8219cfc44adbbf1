package fuse

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/gfs/gfs/fs/wire"
)

// A request names its caller by uid, gid and thread. The rest is read from /proc,
// which has nothing on a caller outside this process's pid namespace.

func (r *request) procFile(name string) string { return fmt.Sprintf("/proc/%d/%s", r.caller.Pid, name) }

// process returns the words of one line of the caller's status.
func (r *request) process(field string) []string {
	text, _ := os.ReadFile(r.procFile("status")) // It may be gone.
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.Fields(value)
		}
	}
	return nil
}

// processMask returns a line of the caller's status that is a set of bits.
func (r *request) processMask(field string) uint64 {
	mask, _ := strconv.ParseUint(strings.Join(r.process(field), ""), 16, 64)
	return mask
}

// capable reports whether the caller is root, or holds a capability.
func (r *request) capable(capability int) bool { return r.caller.Uid == 0 || r.holds(capability) }

// holds reports whether the caller has a capability. One that it has in another
// user namespace does not count, since anybody can make one of those.
func (r *request) holds(capability int) bool {
	return r.processMask("CapEff")&(1<<capability) != 0 && r.shares("user")
}

// shares reports whether the caller is in this process's namespace of some kind.
func (r *request) shares(kind string) bool {
	own, _ := os.Readlink("/proc/self/ns/" + kind)
	callers, err := os.Readlink(r.procFile("ns/" + kind))
	return err == nil && callers == own
}

// checked is the caller, whose permissions the kernel has checked.
func (r *request) checked() *wire.Cred {
	return &wire.Cred{Uid: r.caller.Uid, Gid: r.caller.Gid, Checked: true}
}

// unchecked is the caller with all its groups, for what the kernel knows nothing of.
func (r *request) unchecked() *wire.Cred {
	cred := &wire.Cred{Uid: r.caller.Uid, Gid: r.caller.Gid}
	for _, word := range r.process("Groups") {
		if gid, err := strconv.ParseUint(word, 10, 32); err == nil {
			cred.Groups = append(cred.Groups, uint32(gid))
		}
	}
	return cred
}
