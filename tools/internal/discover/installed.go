package discover

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

// installedFile names the cluster of a machine that has the package. Its services
// read the file too, as a systemd EnvironmentFile.
const installedFile = "/etc/gfs/cluster.env"

// installedCluster returns no masters if the file is missing or names none.
func installedCluster(name string) (config fs.Config, err error) {
	text, err := os.ReadFile(name)
	if errors.Is(err, os.ErrNotExist) {
		return config, nil
	} else if err != nil {
		return config, err
	}
	values := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, "=")
		values[strings.TrimSpace(key)] = strings.Trim(strings.TrimSpace(value), `"'`)
	}
	if masters := values["GFS_MASTERS"]; masters != "" {
		if err := (*cli.Addresses)(&config.Masters).Set(masters); err != nil {
			return fs.Config{}, fmt.Errorf("GFS_MASTERS in %s: %w", name, err)
		}
	}
	config.Keys = values["GFS_KEYS"]
	return config, nil
}
