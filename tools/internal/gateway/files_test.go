package gateway

import "testing"

func TestRanges(t *testing.T) {
	whole := Range{0, 10, false}
	for header, want := range map[string]Range{
		"bytes=2-4": {2, 3, true}, "bytes=9-": {9, 1, true}, "bytes=-3": {7, 3, true}, "bytes=-30": {0, 10, true},
		"bytes=5-99999999999999999999": {5, 5, true}, "bytes=10-": {}, "bytes=-0": {}, "bytes=10-12": {},
		"": whole, "bytes=": whole, "bytes=-": whole, "bytes=4-2": whole, "bytes=1-2,4-5": whole, "lines=1-2": whole, "bytes=+1-2": whole,
	} {
		if got, err := ParseRange(header, 10); got != want || (err != nil) != (want == Range{}) {
			t.Errorf("%q gives %v, %v; want %v", header, got, err, want)
		}
	}
	if got, err := ParseRange("bytes=-3", 0); got != (Range{}) || err != nil {
		t.Errorf("the end of an empty file is %v, %v", got, err)
	}
}
