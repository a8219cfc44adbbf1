package namespace

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"
)

const leafSlots = 64

// sorted is an ordered set that copies in O(1). It keeps its items in leaves that
// are little larger than what they hold. A B-tree of the items themselves takes
// twice the memory when they come in order, as most do here.
type sorted[T any] struct {
	sortedView[T]
	mark *byte       // The leaves with this mark are shared with no copy.
	text func(T) int // The bytes that an item points to. It may be nil.
}

// sortedView is the part of a sorted set that readers get.
type sortedView[T any] struct {
	compare func(a, b T) int
	leaves  *btree.BTreeG[bounded[T]]
	count   int
	bytes   int // The sum of text.
}

// bounded is the leaf for all items from low up to the next leaf's low.
type bounded[T any] struct {
	low T
	*leaf[T]
}

type leaf[T any] struct {
	mark  *byte
	items []T // Never empty.
}

func newSorted[T any](compare func(a, b T) int) *sorted[T] {
	less := func(a, b bounded[T]) bool { return compare(a.low, b.low) < 0 }
	return &sorted[T]{sortedView: sortedView[T]{compare: compare, leaves: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}}
}

// find returns where item is or belongs. The leaf is nil if it is below them all.
func (s *sortedView[T]) find(item T) (b bounded[T], index int, found bool) {
	if last, ok := s.leaves.Max(); ok && s.compare(last.items[len(last.items)-1], item) < 0 {
		return last, len(last.items), false
	}
	s.leaves.Descend(bounded[T]{low: item}, func(at bounded[T]) bool { b = at; return false })
	if b.leaf != nil {
		index, found = slices.BinarySearchFunc(b.items, item, s.compare)
	}
	return b, index, found
}

func (s *sortedView[T]) get(key T) (item T, found bool) {
	if b, i, ok := s.find(key); ok {
		return b.items[i], true
	}
	return item, false
}

// floor returns the last item that is at most key, or else the zero value.
func (s *sortedView[T]) floor(key T) (item T) {
	s.leaves.Descend(bounded[T]{low: key}, func(b bounded[T]) bool {
		i, found := slices.BinarySearchFunc(b.items, key, s.compare)
		if !found {
			i--
		}
		if i >= 0 {
			item = b.items[i]
		}
		return i < 0
	})
	return item
}

// ceiling returns the first item that is at least key, or else the zero value.
func (s *sortedView[T]) ceiling(key T) (item T) {
	for item = range s.from(key) {
		break
	}
	return item
}

func (s *sorted[T]) writable(b bounded[T]) *leaf[T] {
	if b.mark != s.mark {
		return s.addLeaf(b.low, slices.Clone(b.items))
	}
	return b.leaf
}

func (s *sorted[T]) addLeaf(low T, items []T) *leaf[T] {
	l := &leaf[T]{s.mark, items}
	s.leaves.Set(bounded[T]{low, l})
	return l
}

func (s *sorted[T]) set(item T) {
	b, i, found := s.find(item)
	if b.leaf == nil {
		b.leaf = s.addLeaf(b.low, nil) // No item is below the zero value.
	}
	l := s.writable(b)
	if s.weigh(item, +1); found {
		s.weigh(l.items[i], -1)
		l.items[i] = item
		return
	}
	if n := len(l.items); n == cap(l.items) {
		l.items = append(make([]T, 0, min(n+leafSlots/4, leafSlots)), l.items...)
	}
	l.items = slices.Insert(l.items, i, item)
	s.count++
	if full := l.items; len(full) == leafSlots {
		l.items = slices.Clone(full[:leafSlots/2])
		upper := slices.Delete(full, 0, leafSlots/2) // It is the likelier to grow.
		s.addLeaf(upper[0], upper)
	}
}

func (s *sorted[T]) delete(key T) {
	b, i, found := s.find(key)
	if !found {
		return
	}
	s.weigh(b.items[i], -1)
	if s.count--; len(b.items) == 1 {
		s.leaves.Delete(b)
		return
	}
	l := s.writable(b)
	if l.items = slices.Delete(l.items, i, i+1); len(l.items) < cap(l.items)/4 {
		l.items = slices.Clone(l.items)
	}
}

func (s *sorted[T]) weigh(item T, sign int) {
	if s.text != nil {
		s.bytes += sign * s.text(item)
	}
}

// detach removes the items from first up to end, which must point to nothing, and
// returns them in runs that never change. It costs by leaves, not by items.
func (s *sorted[T]) detach(first, end T) (runs [][]T) {
	var touched []bounded[T]
	start, _, _ := s.find(first)
	s.leaves.Ascend(start, func(b bounded[T]) bool {
		touched = append(touched, b)
		return s.compare(b.items[len(b.items)-1], end) < 0
	})
	for n, b := range touched {
		i, j := 0, len(b.items)
		if n == 0 || n == len(touched)-1 {
			i, _ = slices.BinarySearchFunc(b.items, first, s.compare)
			j, _ = slices.BinarySearchFunc(b.items, end, s.compare)
		}
		if i >= j {
			continue
		}
		runs, s.count = append(runs, b.items[i:j]), s.count-(j-i)
		if j-i == len(b.items) {
			s.leaves.Delete(b)
		} else {
			s.addLeaf(b.low, slices.Concat(b.items[:i], b.items[j:]))
		}
	}
	return runs
}

// from yields the items that are at least first, in order.
func (s *sortedView[T]) from(first T) iter.Seq[T] {
	return func(yield func(T) bool) {
		each := func(items []T) bool {
			for _, item := range items {
				if !yield(item) {
					return false
				}
			}
			return true
		}
		// Most walks end in their first leaf, and so need only one search.
		if start, i, _ := s.find(first); start.leaf == nil || each(start.items[i:]) {
			s.leaves.Ascend(start, func(b bounded[T]) bool { return b.leaf == start.leaf || each(b.items) })
		}
	}
}

func (s *sortedView[T]) all() iter.Seq[T] { return s.from(*new(T)) }

// copy returns a set that later changes do not reach. It writes to s.
func (s *sorted[T]) copy() *sorted[T] {
	s.mark = new(byte)
	return &sorted[T]{sortedView[T]{s.compare, s.leaves.Copy(), s.count, s.bytes}, new(byte), s.text}
}

// before yields the items that are less than key, the greatest first.
func (s *sortedView[T]) before(key T) iter.Seq[T] {
	return func(yield func(T) bool) {
		s.leaves.Descend(bounded[T]{low: key}, func(b bounded[T]) bool {
			end, _ := slices.BinarySearchFunc(b.items, key, s.compare)
			for _, item := range slices.Backward(b.items[:end]) {
				if !yield(item) {
					return false
				}
			}
			return true
		})
	}
}
