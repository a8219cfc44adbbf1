package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/mounts"
)

const remountsAtOnce = 8

func remountCommand() *cobra.Command {
	var all, outdated bool
	cmd := &cobra.Command{
		Use:   "remount MOUNTPOINT...",
		Short: "Hand live mounts to this program",
		Long: `Have the process of a live mount go on as this program, with the options that it has.
Open files, mappings, locks and listings carry on, and calls pause for a moment.

It needs the cluster. If it fails, the old program goes on. Only the mount's owner
or root may do it.`,
		Example: `  gfsctl remount /mnt/gfs
  gfsctl remount --all --outdated`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return cli.Usagef("give either mount points or --all")
			}
			program, err := os.Executable()
			if err != nil {
				return err
			}
			// The mount looks its caller up in /proc, where hidepid hides a process that forbids core dumps. This one has no secrets.
			_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)
			chosen, err := chooseMounts(args)
			// Whatever users do with their mounts, they hold up neither the others' for long, nor a package's upgrade.
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), 2*mounts.RemountPatience, errors.New("other mounts took too long; try it alone"))
			defer cancel()
			done, errs, turns := make([]bool, len(chosen)), make([]error, len(chosen)), make(chan struct{}, remountsAtOnce)
			var work sync.WaitGroup
			for i, m := range chosen {
				turns <- struct{}{}
				work.Go(func() {
					defer func() { <-turns }()
					if errs[i] = context.Cause(ctx); errs[i] == nil {
						done[i], errs[i] = remount(ctx, m, program, outdated)
					}
				})
			}
			work.Wait()
			for i, m := range chosen {
				if errs[i] != nil {
					errs[i] = fmt.Errorf("cannot remount %s: %w", m.Dir, errs[i])
				} else if done[i] {
					fmt.Fprintf(cmd.OutOrStdout(), "%s is served by %s\n", cli.Name(m.Dir), cli.Name(program))
				}
			}
			return errors.Join(append(errs, err)...)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "remount all your mounts or, as root, everybody's")
	cmd.Flags().BoolVar(&outdated, "outdated", false, "skip a mount unless this program has replaced its program, at the same path")
	return cmd
}

// chooseMounts returns the mounts at some paths or, for none, all that the user may remount. It leaves out a second view of one.
func chooseMounts(names []string) (chosen []*mounts.Mount, err error) {
	if len(names) == 0 {
		chosen, err = mounts.All()
		chosen = slices.DeleteFunc(chosen, func(m *mounts.Mount) bool { return os.Geteuid() != 0 && int(m.UID) != os.Geteuid() })
	}
	errs := []error{err}
	for _, name := range names {
		var m *mounts.Mount
		dir, err := mounts.Resolve(name, true)
		if err == nil {
			m, err = mounts.At(dir)
		}
		if m != nil {
			chosen = append(chosen, m)
		} else {
			errs = append(errs, cmp.Or(err, fmt.Errorf("gfs is not mounted at %s", name)))
		}
	}
	seen := map[uint64]bool{}
	return slices.DeleteFunc(chosen, func(m *mounts.Mount) (repeated bool) {
		repeated, seen[m.Device] = seen[m.Device], true
		return repeated
	}), errors.Join(errs...)
}

func remount(ctx context.Context, m *mounts.Mount, program string, outdated bool) (bool, error) {
	switch {
	case int(m.UID) == os.Geteuid() && (m.UID != 0 || int(m.GID) == os.Getegid()):
		return m.Remount(ctx, program, outdated)
	case os.Geteuid() == 0:
		return remountAsOwner(ctx, m, program, outdated)
	}
	return false, errors.New("only its owner or root may do that")
}

// remountAsOwner runs this command again as a mount's owner, since Linux lets not even root into another user's mount.
// The user can take control of the child. So that gets no terminal, variable or descriptor of root's, and need not end.
func remountAsOwner(ctx context.Context, m *mounts.Mount, program string, outdated bool) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, mounts.RemountPatience+time.Second)
	defer cancel()
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	child := exec.CommandContext(ctx, program, "remount", fmt.Sprint("--outdated=", outdated), "--", m.Dir)
	child.Dir, child.Env, child.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Credential: owner(m), Setsid: true}
	output, err := child.StdoutPipe()
	if child.Stderr = child.Stdout; err == nil {
		err = child.Start()
	}
	if err != nil {
		return false, fmt.Errorf("its owner cannot run this program: %w", err)
	}
	return mounts.UnlessStuck(ctx, func() (bool, error) {
		said, _ := io.ReadAll(io.LimitReader(output, 16<<10)) // The exit status says whether it failed.
		if err := child.Wait(); err != nil {
			why := strings.TrimPrefix(strings.TrimSpace(string(said)), "gfsctl: cannot remount "+m.Dir+": ")
			return false, errors.New(cmp.Or(why, err.Error()))
		}
		return len(said) > 0, nil
	})
}

func owner(m *mounts.Mount) *syscall.Credential {
	cred := &syscall.Credential{Uid: m.UID, Gid: m.GID}
	if account, err := user.LookupId(fmt.Sprint(m.UID)); err == nil {
		groups, _ := account.GroupIds() // They are seldom needed to reach the mount point.
		for _, group := range groups {
			if gid, err := strconv.ParseUint(group, 10, 32); err == nil {
				cred.Groups = append(cred.Groups, uint32(gid))
			}
		}
	}
	return cred
}
