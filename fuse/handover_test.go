package fuse

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// fieldsOf lists all that gob sends of a type.
func fieldsOf(path string, t reflect.Type) (lines []string) {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return []string{path + " time"}
	case kind == reflect.Pointer:
		return fieldsOf(path, t.Elem())
	case kind == reflect.Slice || kind == reflect.Array:
		return fieldsOf(path+"[]", t.Elem())
	case kind == reflect.Map:
		return append(fieldsOf(path+"{key}", t.Key()), fieldsOf(path+"{}", t.Elem())...)
	case kind != reflect.Struct:
		return []string{fmt.Sprint(path, " ", kind)}
	}
	for field := range t.Fields() {
		if field.IsExported() {
			lines = append(lines, fieldsOf(path+"."+field.Name, field.Type)...)
		}
	}
	return lines
}

// gob drops a field that has been renamed, and says nothing.
func TestAHandoverKeepsTheFieldsThatOlderProgramsSend(t *testing.T) {
	sent, err := os.ReadFile("testdata/handover-fields")
	must(t, err)
	known := fieldsOf("", reflect.TypeFor[handover]())
	for line := range strings.Lines(string(sent)) {
		if !slices.Contains(known, strings.TrimSpace(line)) {
			t.Errorf("a handover no longer has %s", line)
		}
	}
}

func TestTheNextProgramTellsTheKernelOfChangesToWhatItHasCached(t *testing.T) {
	onFakeClock(t, func(old fixture, file *wire.Attr) {
		old.opened(file)
		old.loading(file.Ino)
		next := newFixture(old.t)
		next.restore(old.save())
		next.change(wire.RootIno, "f")
		next.change(file.Ino)
		next.told("name f in 1", "attributes of 2", "pages of 2")
		next.forget(file.Ino, 1)
		same(t, "inodes", len(next.inodes), 1)
	})
}

func TestTheNextProgramSendsANotificationThatAPauseHeldBack(t *testing.T) {
	onFakeClock(t, func(old fixture, file *wire.Attr) {
		old.opened(file)
		old.loading(file.Ino)
		old.device.muted = true
		old.change(file.Ino)
		old.told("attributes of 2")
		next := newFixture(old.t)
		next.restore(old.save())
		synctest.Wait()
		next.told("pages of 2")
		old.device.mu.Lock()
		defer old.device.mu.Unlock()
		old.device.muted = false
		close(old.device.round.over)
	})
}
