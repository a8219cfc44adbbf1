package wire

import "testing"

func TestAPartOfDamagedBytesIsDamaged(t *testing.T) {
	whole := NewInline([]byte("abcdef"))
	if part := whole.Part(1, 2); string(part.Data) != "bc" || !part.Intact() {
		t.Errorf("a part of good bytes is %v", part)
	}
	if whole.Data[1]++; whole.Part(1, 2).Intact() || whole.Part(0, 6).Intact() {
		t.Error("damaged bytes get a good checksum")
	}
}
