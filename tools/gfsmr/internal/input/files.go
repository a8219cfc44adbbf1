// Package input turns paths into splits, and a split into a mapper's lines.
//
// The splits of a file together yield each of its lines or framed records
// exactly once, wherever the cuts fall. Bytes that are added to a file after
// it was listed are not read. Everything here is safe for concurrent use.
package input

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// What a Hadoop job leaves beside its output.
const (
	unfinishedName = "_temporary" // holds the output of attempts that have not committed
	successName    = "_SUCCESS"
)

// hidden reports whether Hadoop would pass over a name.
func hidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") }

func warnOfSkipping(path string) {
	switch name := filepath.Base(path); {
	case name == unfinishedName:
		slog.Warn("skipped as a job's unfinished output; to read it, add /. to its path", "path", path)
	case name[0] == '_' && name != successName:
		slog.Warn("skipped for its leading underscore; name it in --input to read it", "path", path)
	}
}

// A File is one input file as it was when listed.
type File struct {
	Name     string // as the mapper is told it
	Path     string // where it is read, which differs in a snapshot
	Size     int64
	Modified int64  // in nanoseconds since 1970
	Version  string // see Version; List leaves it empty
}

// Expand returns the absolute paths that patterns name, each once. A pattern
// that is the name of a file is not taken for a glob.
func Expand(patterns []string) ([]string, error) {
	var paths []string
	seen := map[string]bool{}
	for _, pattern := range patterns {
		matches, err := glob(pattern)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", pattern, err)
		}
		for _, match := range matches {
			path, err := filepath.Abs(match)
			if err != nil {
				return nil, err
			}
			// A shell expands "out/*" before gfsmr sees it, so these come as if they were named.
			if dir := unfinishedIn(match); dir != "" && !strings.Contains(pattern+"/", unfinishedName+"/./") {
				warnOfSkipping(dir)
			} else if filepath.Base(match) == successName && len(patterns) > 1 {
				warnOfSkipping(path)
			} else if !seen[path] {
				seen[path] = true
				paths = append(paths, path)
			}
		}
	}
	if len(paths) == 0 {
		return nil, errors.New("the input is only what an unfinished job has left: run that job again")
	}
	return paths, nil
}

// unfinishedIn returns a path up to its first unfinishedName, or "" if it has none.
func unfinishedIn(path string) string {
	names := strings.Split(path, "/")
	return strings.Join(names[:slices.Index(names, unfinishedName)+1], "/")
}

// globToken matches an escaped character, or a class of characters.
var globToken = regexp.MustCompile(`\\.|\[(\\.|[^\]])*\]`)

func glob(pattern string) ([]string, error) {
	if _, err := os.Lstat(pattern); !errors.Is(err, fs.ErrNotExist) {
		return []string{pattern}, err
	}
	matches, err := filepath.Glob(globToken.ReplaceAllStringFunc(pattern, func(token string) string {
		if class, negated := strings.CutPrefix(token, "[!"); negated { // Go knows only "[^".
			return "[^" + class
		}
		return token
	}))
	// Only a dot matches a leading dot, and only an underscore a leading underscore.
	parts := strings.Split(filepath.Clean(pattern), "/")
	matches = slices.DeleteFunc(matches, func(match string) bool {
		names := strings.Split(filepath.Clean(match), "/")
		for i, name := range names {
			if i < len(parts) && hidden(name) && !strings.HasPrefix(parts[i], name[:1]) {
				warnOfSkipping(strings.Join(names[:i+1], "/"))
				return true
			}
		}
		return false
	})
	if err == nil && len(matches) == 0 {
		err = errors.New("no such file, and nothing matches it: check the path")
	}
	return matches, err
}

// List returns the files at or below path, which is known to users as name.
// As Hadoop does, it passes over names in directories that start with . or _.
func List(name, path string) ([]File, error) {
	return list(name, path, nil)
}

// Lists reports whether List of root would reach path. Both are absolute and clean.
func Lists(root, path string) bool {
	below, inside := strings.CutPrefix(path+"/", strings.TrimSuffix(root, "/")+"/")
	return inside && !slices.ContainsFunc(strings.Split(below, "/"), hidden)
}

func list(name, path string, parents []fs.FileInfo) ([]File, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("input %q: %w", name, errors.Unwrap(err))
	case info.Mode().IsRegular():
		return []File{{Name: name, Path: path, Size: info.Size(), Modified: info.ModTime().UnixNano()}}, nil
	case !info.IsDir():
		return nil, fmt.Errorf("input %q is a pipe, socket or device, which a retry cannot read again: save it to a file", name)
	case slices.ContainsFunc(parents, func(p fs.FileInfo) bool { return os.SameFile(p, info) }):
		return nil, fmt.Errorf("input %q is a link to a directory above it: remove the link, or name the files", name)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, fmt.Errorf("input %q: %w", name, errors.Unwrap(err))
	}
	var files []File
	for _, entry := range entries {
		child := entry.Name()
		if hidden(child) {
			warnOfSkipping(filepath.Join(name, child))
			continue
		}
		below, err := list(filepath.Join(name, child), filepath.Join(path, child), append(parents, info))
		if err != nil {
			return nil, err
		}
		files = append(files, below...)
	}
	return files, nil
}
