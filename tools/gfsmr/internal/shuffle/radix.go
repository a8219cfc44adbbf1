package shuffle

import "math/bits"

// radixSort orders entries by their digits, in place (American flag sort).
func radixSort(entries []entry) {
	if len(entries) <= 48 {
		insertionSort(entries)
		return
	}
	var differing uint64
	for _, e := range entries {
		differing |= e.digits ^ entries[0].digits
	}
	if differing == 0 {
		return
	}
	shift := uint(max(bits.Len64(differing)-8, 0))

	var next, end [256]int32
	for _, e := range entries {
		end[byte(e.digits>>shift)]++
	}
	var sum int32
	for i, count := range end {
		next[i] = sum
		sum += count
		end[i] = sum
	}
	var start int32
	for bucket := range end {
		// Each swap puts one entry in place. Sweeping, where the textbook follows
		// cycles, lets the processor overlap the cache misses.
		for next[bucket] < end[bucket] {
			for i := next[bucket]; i < end[bucket]; i++ {
				home := byte(entries[i].digits >> shift)
				j := next[home]
				next[home]++
				entries[i], entries[j] = entries[j], entries[i]
			}
		}
		if end[bucket]-start > 1 {
			radixSort(entries[start:end[bucket]])
		}
		start = end[bucket]
	}
}

func insertionSort(entries []entry) {
	for i, e := range entries {
		for ; i > 0 && entries[i-1].digits > e.digits; i-- {
			entries[i] = entries[i-1]
		}
		entries[i] = e
	}
}
