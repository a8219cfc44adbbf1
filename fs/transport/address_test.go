package transport

import "testing"

func TestAddressIsKnownByAnySpelling(t *testing.T) {
	known := []string{"[2001:db8::1]:7311", "[2001:DB8:0:0:0:0:0:2]:7301", "127.0.0.1:7311", "localhost:7301", "[::3]:1", "[0::3]:1"}
	for given, want := range map[string]string{
		"[2001:0db8:0000:0000:0000:0000:0000:0001]:7311": known[0],
		"[2001:db8::2]:7301":                             known[1],
		"[::ffff:127.0.0.1]:07311":                       known[2],
		"localhost:7311":                                 known[2],
		"127.0.0.1:7301":                                 known[3],
		"[0::3]:1":                                       known[5],
		"[2001:db8:0::1]:7312":                           "[2001:db8:0::1]:7312",
		"[0:0::3]:1":                                     "",
	} {
		if got, err := MatchAddress(t.Context(), given, known); got != want || (err != nil) != (want == "") {
			t.Errorf("%s is taken for %q, %v; want %q", given, got, err, want)
		}
	}
}
