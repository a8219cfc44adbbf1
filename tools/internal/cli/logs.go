package cli

import (
	"log/slog"

	"github.com/spf13/cobra"
)

var levels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

// Logging gives a command that serves the flags that set up slog's default logger.
func Logging(cmd *cobra.Command) *cobra.Command {
	f, run := cmd.Flags(), cmd.RunE
	format := f.String("log-format", "text", "the log's `FORMAT`: text or json")
	level := f.String("log-level", "info", "the lowest `LEVEL` to log: debug, info, warn or error")
	ShareShortName(cmd, "log-format")
	ShareShortName(cmd, "log-level")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		lowest, known := levels[*level]
		switch options := (&slog.HandlerOptions{Level: lowest}); {
		case !known:
			return Usagef("--log-level must be debug, info, warn or error, not %q", *level)
		case *format == "text":
			slog.SetDefault(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options)))
		case *format == "json":
			slog.SetDefault(slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options)))
		default:
			return Usagef("--log-format must be text or json, not %q", *format)
		}
		return run(cmd, args)
	}
	return cmd
}
