package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fuse"
	"github.com/gfs/gfs/tools/internal/child"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/daemon"
	"github.com/gfs/gfs/tools/internal/discover"
	"github.com/gfs/gfs/tools/internal/local"
	"github.com/gfs/gfs/tools/internal/mounts"
)

const (
	minBuffers = 16 << 20
	// grace is how long programs may go on using a mount that is told to stop.
	grace = 2 * time.Second
)

func mountCommand() *cobra.Command {
	var options fuse.Options
	var foreground bool
	var profile, metrics string
	var handover int
	buffers := cli.Size(vfs.DefaultBuffers)
	cmd := &cobra.Command{
		Use:   "mount MOUNTPOINT",
		Short: "Mount a cluster",
		Long: `Mount a cluster at a directory, clearing any dead gfs mount there. It returns once
the mount can be used, and logs to ~/.local/state/gfs/mounts.

To end it, unmount it (umount, or fusermount3 -u), or send it SIGINT or SIGTERM.
Either way, it commits all that was written. gfsctl remount upgrades it while it is in use.`,
		Example: `  gfsctl mount /mnt/gfs --masters 127.0.0.1:7301,127.0.0.1:7302,127.0.0.1:7303
  gfsctl mount ~/build --writeback
  gfsctl mount /srv/www --root /sites/www
  gfsctl mount /mnt/gfs --wait 10m`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.Buffers = int64(buffers); buffers < minBuffers {
				return cli.Usagef("--buffers must be at least 16MiB")
			} else if options.Timeout <= 0 {
				return cli.Usagef("--timeout must be above zero")
			} else if !cmd.Flags().Changed("wait") && options.Wait == 0 {
				options.Wait = options.Timeout
			} else if options.Wait <= 0 {
				return cli.Usagef("--wait must be above zero")
			}
			var err error
			if options.Root, err = rootPath(options.Root); err != nil {
				return err
			}
			if handover != 0 {
				// The flags say it all. The mount is not looked at, as nothing serves it yet.
				given := discover.Given(cmd.Flags())
				options.Masters, options.Keys, options.PlainData = given.Masters, given.Keys, given.PlainData
				return serveMount(cmd, args[0], options, metrics, handover)
			}
			dir, err := mounts.Resolve(args[0], true)
			if err != nil {
				return err
			}
			found, err := findCluster(cmd)
			if err != nil {
				return err
			}
			options.Masters, options.Keys, options.PlainData = found.Masters, found.Keys, found.PlainData
			if err := mounts.Vacate(dir); err != nil {
				return err
			}
			if foreground {
				return profiled(profile, func() error { return serveMount(cmd, dir, options, metrics, 0) })
			}
			if profile != "" {
				profile, _ = filepath.Abs(profile) // The child has another working directory.
			}
			return mountInBackground(cmd, dir, found)
		},
	}
	f := cmd.Flags()
	f.BoolVar(&foreground, "foreground", false, "stay until unmounted, and log to standard error")
	f.StringVar(&options.Root, "root", "/", "mount only this `DIR` of the cluster")
	f.BoolVar(&options.AllowOther, "allow-other", false, "let all users in, each with their own permissions")
	f.BoolVar(&options.Writeback, "writeback", false, "let changes return before they are committed, as a local disk does")
	f.BoolVar(&options.ReadOnly, "read-only", false, "refuse changes, and keep reading when the masters have no majority")
	f.BoolVar(&options.Suid, "suid", false, "honour setuid bits and devices, which trusts every client with this machine")
	f.BoolVar(&options.NoExec, "no-exec", false, "refuse to run the programs that are in the mount")
	f.DurationVar(&options.Timeout, "timeout", vfs.DefaultTimeout, "how long a call waits for the cluster before it fails")
	f.DurationVar(&options.Wait, "wait", 0, "how long to wait for the cluster before mounting (default: --timeout)")
	f.Var(&buffers, "buffers", "the most memory for file data, from 16MiB up")
	f.StringVar(&metrics, "metrics", "", "serve /metrics and /healthz at `HOST:PORT`, to anybody")
	f.StringVar(&profile, "cpu-profile", "", "write a CPU profile to `FILE`")
	f.IntVar(&handover, "handover", 0, "take over a mount, which this descriptor describes")
	f.Lookup("cpu-profile").Hidden, f.Lookup("handover").Hidden = true, true
	cli.LongNameOnly(cmd, "root", "handover")
	return cmd
}

// rootPath cleans the value of --root. An empty one is refused, as it may be a script's unset variable.
func rootPath(value string) (string, error) {
	if name := strings.TrimPrefix(value, scheme); path.IsAbs(name) {
		return path.Clean(name), nil
	}
	return "", cli.Usagef("--root must be a path inside the cluster, which starts with /")
}

// mountFlags returns the flags that give another process this command's settings, but for those that are named.
func mountFlags(cmd *cobra.Command, config fs.Config, without ...string) []string {
	without = append(without, "masters", "keys", "foreground", "handover")
	flags := []string{"--masters=" + strings.Join(config.Masters, ","), "--keys=" + config.Keys}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if !slices.Contains(without, f.Name) {
			flags = append(flags, "--"+f.Name+"="+f.Value.String())
		}
	})
	return flags
}

func mountInBackground(cmd *cobra.Command, dir string, config fs.Config) error {
	sum := sha256.Sum256([]byte(dir))
	files, err := local.StatePath("mounts", fmt.Sprintf("%.40s-%x", filepath.Base(dir), sum[:4]))
	if err != nil {
		return err
	}
	p := child.Child(files)
	if err := local.Mount(cmd.Context(), p, dir, mountFlags(cmd, config)...); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "gfs is mounted at %s\nlog: %s\n", cli.Name(dir), cli.Name(p.Log()))
	return nil
}

func profiled(name string, run func() error) error {
	if name != "" {
		file, err := os.Create(name)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return run()
}

// serveMount returns when the mount is gone and its changes are committed. Unless handover is zero, it takes the mount over.
func serveMount(cmd *cobra.Command, dir string, options fuse.Options, metrics string, handover int) error {
	ctx := cmd.Context()
	daemon.Ballast(32 << 20)
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + fuse.Readers())
	again := append([]string{"mount", dir, "--foreground"}, mountFlags(cmd, options.Config, "cpu-profile")...)
	options.Command = runRelayed
	options.Successor = func(handover int) ([]string, error) {
		if ctx.Err() != nil {
			return nil, errors.New("it has been told to stop")
		}
		pprof.StopCPUProfile() // Its timer would outlive execve, and kill the new program.
		return slices.Concat(again, []string{fmt.Sprint("--handover=", handover)}), nil
	}
	var server *fuse.Server
	var err error
	if handover == 0 {
		server, err = mountWithMetrics(ctx, dir, options, metrics)
	} else {
		server, err = resumeWithMetrics(ctx, handover, dir, options, metrics)
	}
	if errors.Is(err, fuse.ErrTrial) {
		return nil
	} else if err != nil {
		return err
	}
	mount, _ := mounts.At(dir)
	if mount != nil && handover != 0 && mount.Device != server.Device() { // Somebody has detached or covered it.
		mount = nil
	}
	slog.Info("mounted", "dir", dir, "masters", strings.Join(options.Masters, ","))
	ended := make(chan error, 1)
	go func() { ended <- server.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	if mount != nil && mount.Unmount() != nil {
		slog.Warn("the mount is in use; detaching it")
		flushPages(dir)
		if err := mount.Detach(); err != nil {
			slog.Error(err.Error())
		}
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(grace):
		return server.Close()
	}
}

// flushPages has the kernel send what was written through shared mappings. Another
// process must ask: one that dies waiting on its own mount never ends.
func flushPages(dir string) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*grace)
	defer cancel()
	if err := exec.CommandContext(ctx, "sync", "-f", dir).Run(); err != nil {
		slog.Warn("cannot flush shared mappings", "error", err)
	}
}
