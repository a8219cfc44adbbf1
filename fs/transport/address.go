// Package transport makes the connections between clients, masters and
// chunkservers: a daemon's one port, the ways to dial it, and who is at the other
// end. It is not offered to users, and its names may change in any release.
package transport

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// CanonicalAddress spells IP:PORT as a chunkserver does its own. It returns
// anything else as it is.
func CanonicalAddress(address string) string {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return address
	}
	return netip.AddrPortFrom(at.Addr().Unmap(), at.Port()).String()
}

// MatchAddress returns the one of the known addresses that the given one stands
// for, by another spelling or by a host's name. If there is none it returns the
// given one, and if there are several, an error.
func MatchAddress(ctx context.Context, given string, known []string) (string, error) {
	if slices.Contains(known, given) {
		return given, nil
	}
	matching := func(same func(address string) bool) []string {
		return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(known))), func(address string) bool { return !same(address) })
	}
	found := matching(func(address string) bool { return CanonicalAddress(address) == CanonicalAddress(given) })
	if len(found) == 0 {
		meant := resolve(ctx, given)
		found = matching(func(address string) bool {
			return portOf(address) == portOf(given) && slices.ContainsFunc(resolve(ctx, address), func(ip netip.Addr) bool { return slices.Contains(meant, ip) })
		})
	}
	switch len(found) {
	case 0:
		return given, nil
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("%s may be any of %q; give one of those", given, found)
}

func portOf(address string) int {
	_, text, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(text)
	return port
}

// resolve returns the IP addresses of the host in HOST:PORT, or none if it cannot.
func resolve(ctx context.Context, address string) []netip.Addr {
	host, _, _ := net.SplitHostPort(address)
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	return ips
}
