package store

import (
	"io"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// copyLimit is the largest read for which one copy beats a second system call.
const copyLimit = 16 << 10

// Send writes prefix, then the checksums of the blocks that hold the bytes from
// start up to end, then those blocks to w. They are at most a frame. Their other
// bytes, which may be another file's, are sent as zeros. So is what the disk
// cannot read, so that the reader still gets the good blocks. The reader finds the
// bad ones by their checksums.
//
// reseed, if it is not nil, is given the checksums to change before they are sent.
//
// If the range is not served, refusal says why and nothing is written.
func (s *Store) Send(w io.Writer, prefix []byte, handle uint64, start, end uint32, reseed func(sums []byte)) (refusal, err error) {
	first, limit := start-start%wire.BlockSize, uint32(wire.Blocks(int(end))*wire.BlockSize)
	f, refusal := s.acquire(handle, limit, false)
	if refusal != nil {
		return refusal, nil
	}
	defer f.release()
	head := len(prefix) + chunkio.SumsSize(int(limit-first))
	buf := chunkio.GetBuffer(head + copyLimit + wire.BlockSize)
	defer chunkio.PutBuffer(buf)
	sums := buf[copy(buf, prefix):head]
	salvage(f, sums, sumsAt(first))

	// What lies between these two goes from the file as it is.
	var leading, trailing []byte
	if limit-first <= copyLimit {
		leading = buf[head:][:limit-first]
	} else {
		if start > first {
			leading = buf[head:][:wire.BlockSize]
		}
		if end < limit {
			trailing = buf[head+copyLimit:]
		}
	}
	middle, last := first+uint32(len(leading)), limit-uint32(len(trailing))
	salvage(f, leading, dataAt(first))
	conceal(sums, handle, first, leading, start, end)
	salvage(f, trailing, dataAt(last))
	conceal(sums[chunkio.SumsSize(int(last-first)):], handle, last, trailing, start, end)
	if reseed != nil {
		reseed(sums)
	}

	if _, err := w.Write(buf[:head+len(leading)]); err != nil || middle == limit {
		return nil, err
	}
	n := int(last - middle)
	for sent := f.SendTo(w, dataAt(middle), n); sent < n; sent += copyLimit {
		piece := buf[:min(n-sent, copyLimit)]
		salvage(f, piece, dataAt(middle)+int64(sent))
		if _, err := w.Write(piece); err != nil {
			return nil, err
		}
	}
	if len(trailing) > 0 {
		_, err = w.Write(trailing)
	}
	return nil, err
}

// conceal zeroes what the blocks at offset hold outside start to end, and gives
// each that it touches a checksum that is good only if the stored one was.
func conceal(sums []byte, handle uint64, offset uint32, blocks []byte, start, end uint32) {
	for at := 0; at < len(blocks); at, offset = at+wire.BlockSize, offset+wire.BlockSize {
		if start <= offset && offset+wire.BlockSize <= end {
			continue
		}
		block, sum := blocks[at:at+wire.BlockSize], sums[chunkio.SumsSize(at):chunkio.SumsSize(at+1)]
		good := chunkio.Verified(sum, handle, offset, block) > 0
		clear(block[:max(start, offset)-offset])
		clear(block[min(end-offset, wire.BlockSize):])
		if clear(sum); good {
			chunkio.AppendSums(sum[:0], handle, offset, block)
		}
	}
}

// salvage fills p, with zeros for each block that cannot be read.
func salvage(f host.File, p []byte, at int64) {
	for len(p) > 0 {
		n, err := f.ReadAt(p, at)
		if err != nil {
			lost := min(len(p)-n, wire.BlockSize-int((at+int64(n))%wire.BlockSize))
			clear(p[n : n+lost])
			n += lost
		}
		p, at = p[n:], at+int64(n)
	}
}
