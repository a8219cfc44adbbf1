package namespace

import (
	"math"
	"math/bits"
)

// wide is a 128-bit integer with the value carry*2^64 + low. Both parts are signed,
// so carry is zero exactly if the value fits in an int64.
type wide struct{ low, carry int64 }

func (a wide) plus(b wide) wide {
	sum := wide{a.low + b.low, a.carry + b.carry}
	if b.low > 0 && sum.low < a.low {
		sum.carry++
	} else if b.low < 0 && sum.low > a.low {
		sum.carry--
	}
	return sum
}

func (a wide) times(n int64) wide {
	high, low := bits.Mul64(uint64(a.low), uint64(n))
	signedHigh := int64(high) - a.low>>63&n - n>>63&a.low
	return wide{int64(low), a.carry*n + signedHigh + int64(low>>63)}
}

// clamped returns the nearest int64.
func (a wide) clamped() int64 {
	switch {
	case a.carry > 0:
		return math.MaxInt64
	case a.carry < 0:
		return math.MinInt64
	}
	return a.low
}
