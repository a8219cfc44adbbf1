package namespace

import (
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/tidwall/btree"
)

const pageSlots = 64

// table maps numbers that were handed out in order to values. It packs
// neighbours into pages, which takes half the memory of a B-tree of the values
// themselves, and copies in O(1). The zero value is empty.
type table[T any] struct {
	tableView[T]
	mark *byte       // The pages with this mark are shared with no copy.
	text func(T) int // The bytes that a value points to. It may be nil.
}

// tableView is the part of a table that readers get.
type tableView[T any] struct {
	pages btree.Map[uint64, *page[T]]
	count int
	bytes int // The sum of text.
}

type page[T any] struct {
	mark    *byte
	present uint64
	values  []T // One for each bit of present.
}

func (p *page[T]) find(key uint64) (index int, found bool) {
	bit := uint64(1) << (key % pageSlots)
	return bits.OnesCount64(p.present & (bit - 1)), p.present&bit != 0
}

func (t *tableView[T]) get(key uint64) (value T, found bool) {
	if p, ok := t.pages.Get(key / pageSlots); ok {
		if i, ok := p.find(key); ok {
			return p.values[i], true
		}
	}
	return value, false
}

func (t *table[T]) writable(key uint64) *page[T] {
	p, ok := t.pages.Get(key / pageSlots)
	if ok && p.mark == t.mark {
		return p
	}
	mine := &page[T]{mark: t.mark}
	if ok {
		mine.present, mine.values = p.present, slices.Clone(p.values)
	}
	t.pages.Set(key/pageSlots, mine)
	return mine
}

func (t *table[T]) set(key uint64, value T) {
	p := t.writable(key)
	i, found := p.find(key)
	if t.weigh(value, +1); found {
		t.weigh(p.values[i], -1)
		p.values[i] = value
		return
	}
	if n := len(p.values); n == cap(p.values) { // append would grow past a full page.
		p.values = append(make([]T, 0, min(max(4*n, 4), pageSlots)), p.values...)
	}
	p.values = slices.Insert(p.values, i, value)
	p.present |= 1 << (key % pageSlots)
	t.count++
}

func (t *table[T]) delete(key uint64) {
	if _, found := t.get(key); !found {
		return
	}
	p := t.writable(key)
	i, _ := p.find(key)
	t.weigh(p.values[i], -1)
	p.values = slices.Delete(p.values, i, i+1)
	p.present &^= 1 << (key % pageSlots)
	t.count--
	if n := len(p.values); n == 0 {
		t.pages.Delete(key / pageSlots)
	} else if n < cap(p.values)/4 {
		p.values = slices.Clone(p.values)
	}
}

func (t *table[T]) weigh(value T, sign int) {
	if t.text != nil {
		t.bytes += sign * t.text(value)
	}
}

// setIf stores the value if wanted, and else deletes the key.
func (t *table[T]) setIf(wanted bool, key uint64, value T) {
	if wanted {
		t.set(key, value)
	} else {
		t.delete(key)
	}
}

// from yields the keys that are at least first, in order, with their values.
func (t *tableView[T]) from(first uint64) iter.Seq2[uint64, T] {
	return func(yield func(uint64, T) bool) {
		t.pages.Ascend(first/pageSlots, func(number uint64, p *page[T]) bool {
			left := p.present
			for _, value := range p.values {
				key := number*pageSlots + uint64(bits.TrailingZeros64(left))
				left &= left - 1
				if key >= first && !yield(key, value) {
					return false
				}
			}
			return true
		})
	}
}

// copy returns a table that later changes do not reach. It writes to t.
func (t *table[T]) copy() *table[T] {
	t.mark = new(byte)
	return &table[T]{tableView[T]{*t.pages.Copy(), t.count, t.bytes}, new(byte), t.text}
}

// keys returns up to limit keys, from first on.
func (t *tableView[T]) keys(first uint64, limit int) (found []uint64) {
	for key := range t.from(first) {
		if found = append(found, key); len(found) == limit {
			break
		}
	}
	return found
}

// lastBelow returns the greatest key that is below end, which is a multiple of pageSlots. There must be one.
func (t *tableView[T]) lastBelow(end uint64) (key uint64) {
	t.pages.Descend(end/pageSlots-1, func(number uint64, p *page[T]) bool {
		key = number*pageSlots + uint64(bits.Len64(p.present)) - 1
		return false
	})
	return key
}

// mapView lets readers look into a map that they may not change.
type mapView[T any] struct{ items map[uint64]T }

func (v mapView[T]) at(key uint64) T           { return v.items[key] }
func (v mapView[T]) all() iter.Seq2[uint64, T] { return maps.All(v.items) }
func (v mapView[T]) len() int                  { return len(v.items) }
