package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/pprof"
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
	buffers := cli.Size(vfs.DefaultBuffers)
	cmd := &cobra.Command{
		Use:   "mount MOUNTPOINT",
		Short: "Mount a cluster",
		Long: `Mount a cluster at a directory, clearing any dead gfs mount there. It returns once
the mount can be used, and logs to ~/.local/state/gfs/mounts.

To end it, unmount it (umount, or fusermount3 -u), or send it SIGINT or SIGTERM.
Either way, it commits all that was written.`,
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
				return profiled(profile, func() error { return serveMount(cmd.Context(), dir, options, metrics) })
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
	f.Lookup("cpu-profile").Hidden = true
	return cmd
}

// rootPath cleans the value of --root. An empty one is refused, as it may be a script's unset variable.
func rootPath(value string) (string, error) {
	if name := strings.TrimPrefix(value, scheme); path.IsAbs(name) {
		return path.Clean(name), nil
	}
	return "", cli.Usagef("--root must be a path inside the cluster, which starts with /")
}

func mountInBackground(cmd *cobra.Command, dir string, config fs.Config) error {
	flags := []string{"--masters=" + strings.Join(config.Masters, ","), "--keys=" + config.Keys}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Name != "masters" && f.Name != "keys" && f.Name != "foreground" {
			flags = append(flags, "--"+f.Name+"="+f.Value.String())
		}
	})
	sum := sha256.Sum256([]byte(dir))
	files, err := local.StatePath("mounts", fmt.Sprintf("%.40s-%x", filepath.Base(dir), sum[:4]))
	if err != nil {
		return err
	}
	p := child.Child(files)
	if err := local.Mount(cmd.Context(), p, dir, flags...); err != nil {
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

// serveMount returns when the mount is gone and its changes are committed.
func serveMount(ctx context.Context, dir string, options fuse.Options, metrics string) error {
	daemon.Ballast(32 << 20)
	options.Command = runRelayed
	server, err := mountWithMetrics(ctx, dir, options, metrics)
	if err != nil {
		return err
	}
	mount, _ := mounts.At(dir) // Nil if somebody has unmounted it already.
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
