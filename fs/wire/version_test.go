package wire

import "testing"

func TestProtocolsNeedOnlyOverlap(t *testing.T) {
	if CheckProtocol(Protocol, Protocol+1) != nil || CheckProtocol(Protocol+1, Protocol+2) == nil || CheckProtocol(0, OldestProtocol-1) == nil {
		t.Error("want a newer peer taken while it speaks this version, and no other")
	}
}
