package cli

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
	"github.com/xhit/go-str2duration/v2"
)

// Size is a flag that takes a number of bytes, such as 64MiB or 2GB.
type Size uint64

// Set implements pflag.Value.
func (s *Size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return errors.New("give a size such as 64MiB or 2GB")
	}
	*s = Size(n)
	return nil
}

func (s *Size) String() string {
	text := humanize.IBytes(uint64(*s))
	if n, _ := humanize.ParseBytes(text); n == 0 || n != uint64(*s) {
		return strconv.FormatUint(uint64(*s), 10) // Set must get the same size back.
	}
	return text
}

// Type implements pflag.Value.
func (*Size) Type() string { return "SIZE" }

// Addresses is a flag that takes HOST:PORT, once or more, with commas between.
type Addresses []string

// Set implements pflag.Value.
func (a *Addresses) Set(text string) error {
	for address := range strings.SplitSeq(text, ",") {
		address = strings.TrimSpace(address)
		_, port, _ := net.SplitHostPort(address)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return fmt.Errorf("%q is not HOST:PORT", address)
		}
		*a = append(*a, address)
	}
	return nil
}

func (a *Addresses) String() string { return strings.Join(*a, ",") }

// Type implements pflag.Value.
func (*Addresses) Type() string { return "A,B,C" }

// duration is one of pflag's durations that also takes days and weeks.
type duration struct{ pflag.Value }

func (d duration) Set(text string) error {
	length, err := str2duration.ParseDuration(text)
	if err != nil {
		return errors.New("give a duration such as 90s, 15m, 12h, 1d or 2w")
	}
	return d.Value.Set(length.String())
}

// allowDays makes a flag take days and weeks, if it is a duration.
func allowDays(flag *pflag.Flag) {
	if flag.Value.Type() != "duration" {
		return
	}
	if flag.Value = (duration{flag.Value}); flag.DefValue == "0s" {
		flag.DefValue = "0" // Help leaves out only this default, for a type that pflag does not know.
	}
}
