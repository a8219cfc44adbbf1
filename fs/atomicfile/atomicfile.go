// Package atomicfile replaces a local file in one step. It is not offered to users.
package atomicfile

import (
	"cmp"
	"os"
	"path/filepath"
)

// Replace has fill write a temporary file, and then renames that to name. A reader,
// or a crash, finds the old file or all of the new one. If fill fails, the old file
// stays. When Replace returns nil, the new file and its name are on disk.
func Replace(name string, mode os.FileMode, fill func(*os.File) error) error {
	dir, err := os.Open(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), ".new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := cmp.Or(fill(file), file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), name); err != nil {
		return err
	}
	return dir.Sync()
}
