package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"syscall"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/masterd/internal/replicas"
)

// file is any inode, by one of its paths.
type file struct {
	*wire.Attr
	Name, Path string
}

func (f file) IsDir() bool     { return posix.IsDir(f.Attr) }
func (f file) IsRegular() bool { return posix.IsRegular(f.Attr) }

func (f file) Permissions() string { return fmt.Sprintf("%04o", f.Mode&^syscall.S_IFMT) }

// listing is one page of a directory's names, or of a file's extents.
type listing struct {
	File    file
	Above   []file // From the root's child down to the file.
	Entries []file
	Extents []extent
	neighbours
}

type extent struct {
	*wire.Extent
	Size           uint64
	Wanted, Needed int // Replicas or shards: to be safe, and to be read whole.
	Code           wire.Code
	Open           bool
	replicas.Whereabouts
}

func (d *Dashboard) browse(r *http.Request) page {
	from, ok := position(r)
	if !ok {
		return badPosition
	}
	query := r.URL.Query()
	at := path.Join("/", query.Get("path"))
	view := d.Freeze()
	attr, err := view.AttrAt(at)
	if err != nil {
		return problem(http.StatusNotFound, message{
			"No such file", "Nothing is at " + name(at) + ". It may be in the trash, which is not shown here, or behind a symbolic link, which is not followed.",
			"/files", "Go to the root",
		})
	}
	l := listing{File: file{attr, path.Base(at), at}}
	end := 0
	for step := range strings.FieldsFuncSeq(at, func(r rune) bool { return r == '/' }) {
		end += 1 + len(step)
		l.Above = append(l.Above, file{Name: step, Path: at[:end]})
	}
	if !l.File.IsDir() {
		d.listExtents(&l, view, from)
	} else if query.Has("after") {
		l.listNames(view, query.Get("after")+"\x00")
	} else {
		l.listNames(view, query.Get("name"))
	}
	return page{http.StatusOK, "files", l}
}

// listNames lists the page that starts at a name, or else at the next one.
func (l *listing) listNames(view *namespace.View, first string) {
	after := ""
	if before := view.NamesBefore(l.File.Ino, first, pageRows); len(before) > 0 {
		after, l.Previous = before[0], filesLink(l.File.Path, "name", before[len(before)-1])
	}
	entries, more := view.EntryPage(l.File.Ino, after, pageRows)
	for _, e := range entries {
		l.Entries = append(l.Entries, file{e.Attr, string(e.Name), path.Join(l.File.Path, string(e.Name))})
	}
	if more {
		l.Next = filesLink(l.File.Path, "after", l.Entries[len(l.Entries)-1].Name)
	}
}

func (d *Dashboard) listExtents(l *listing, view *namespace.View, from uint64) {
	if before := view.OffsetsBefore(l.File.Ino, from, pageRows); len(before) > 0 {
		l.Previous = filesLink(l.File.Path, "from", fmt.Sprint(before[len(before)-1]))
	}
	layout := view.ExtentPage(l.File.Ino, from, pageRows)
	for _, e := range layout.Extents {
		chunk, _ := d.Catalog.Chunk(e.Handle)
		code := chunk.Stripe.Code()
		l.Extents = append(l.Extents, extent{e, uint64(e.Length), cmp.Or(code.Shards(), chunk.Copies), max(int(code.Data), 1), code, len(chunk.Chain) > 0, d.Replicas.Whereabouts(chunk)})
	}
	if layout.End < wire.MaxFileSize {
		l.Next = filesLink(l.File.Path, "from", fmt.Sprint(layout.End))
	}
}

// Inline reports whether the masters hold the extent's bytes.
func (e extent) Inline() bool { return wire.IsInline(e.Handle) }

// filesLink leads to the page of a path's listing that a parameter chooses.
func filesLink(path, parameter, value string) string {
	return "/files?" + url.Values{"path": {path}, parameter: {value}}.Encode()
}

// jump answers the form that goes to a name. That is posted so that its directory can
// stay in the address: a form's field would not keep every byte of a path.
func jump(w http.ResponseWriter, r *http.Request) {
	to := asked(r)
	if r.PostForm.Has("name") {
		to = filesLink(r.URL.Query().Get("path"), "name", r.PostForm.Get("name"))
	}
	http.Redirect(w, r, to, http.StatusSeeOther)
}
