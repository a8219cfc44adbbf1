package webhdfs

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"net/http"
	"strconv"

	"github.com/gfs/gfs/tools/internal/gateway"
)

// span reads the parameters offset and length.
func (r *request) span() (offset, length int64) {
	return r.number("offset", 0, 0, math.MaxInt64), r.number("length", math.MaxInt64, 0, math.MaxInt64)
}

// download calls serve with the file's bytes, as many as it has now, in the
// second step of a transfer. The first step only checks.
func (r *request) download(offset, length int64, serve func(*io.SectionReader) error) error {
	file, err := r.client.Open(r.ctx, r.path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if r.invalid == nil && offset > info.Size() {
		return endOfFile.errorf("offset %d is past the end of %s, which has %d bytes", offset, r.path, info.Size())
	}
	if second, err := r.redirected(); !second {
		return err
	}
	return serve(io.NewSectionReader(file, offset, min(length, info.Size()-offset)))
}

func (r *request) open() error {
	offset, length := r.span()
	return r.download(offset, length, func(data *io.SectionReader) error {
		header := r.out.Header()
		header.Set("Accept-Ranges", "bytes")
		part, err := gateway.ParseRange(r.in.Header.Get("Range"), data.Size())
		if r.in.Header.Get("If-Range") != "" { // No reply has a validator that it could match.
			part = gateway.Range{Length: data.Size()}
		} else if err != nil {
			header.Set("Content-Range", fmt.Sprint("bytes */", data.Size()))
			return badRange.errorf("%s: %v of %d bytes", r.path, err, data.Size())
		}
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Content-Length", strconv.FormatInt(part.Length, 10))
		if part.Partial {
			header.Set("Content-Range", part.ContentRange(data.Size()))
			r.out.WriteHeader(http.StatusPartialContent)
			r.out.Begun = true
		}
		if r.in.Method == http.MethodHead {
			return nil
		}
		data = io.NewSectionReader(data, part.Offset, part.Length)
		n, err := io.CopyBuffer(r.out, data, make([]byte, min(bufferSize, data.Size()+1)))
		if err == nil && n < data.Size() {
			return ioException.errorf("%s shrank while it was read", r.path)
		}
		return err
	})
}

func (r *request) checksum() error {
	return r.download(0, math.MaxInt64, func(data *io.SectionReader) error {
		algorithm, sum, err := hdfsChecksum(data, data.Size())
		if err != nil {
			return fmt.Errorf("reading %s: %w", r.path, err)
		}
		return r.send("FileChecksum", object{"algorithm": algorithm, "bytes": hex.EncodeToString(sum), "length": len(sum)})
	})
}

const bytesPerCRC = 512

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// hdfsChecksum returns the MD5 of each block's MD5 of its CRCs, in the form that
// Hadoop parses: bytes per CRC (4 bytes) | CRCs per block (8) | MD5 (16).
func hdfsChecksum(data io.Reader, size int64) (algorithm string, sum []byte, err error) {
	var digests []byte
	block, buffer := md5.New(), make([]byte, bufferSize)
	for done := int64(0); done < size; {
		piece := buffer[:min(bufferSize, size-done)]
		if _, err := io.ReadFull(data, piece); err != nil {
			return "", nil, err
		}
		crcs := make([]byte, 0, bufferSize/bytesPerCRC*crc32.Size)
		for at := 0; at < len(piece); at += bytesPerCRC {
			crcs = binary.BigEndian.AppendUint32(crcs, crc32.Checksum(piece[at:min(at+bytesPerCRC, len(piece))], castagnoli))
		}
		block.Write(crcs)
		if done += int64(len(piece)); done%blockSize == 0 || done == size {
			digests = block.Sum(digests)
			block.Reset()
		}
	}
	// HDFS digests all of a buffer that doubles from 32 bytes, not only its used part.
	padded := 32
	for padded < len(digests) {
		padded *= 2
	}
	total := md5.Sum(append(digests, make([]byte, padded-len(digests))...))

	perCRC, perBlock, crc := uint32(bytesPerCRC), uint64(0), "CRC32C"
	if size == 0 {
		perCRC, crc = 0, "CRC32"
	} else if size > blockSize {
		perBlock = blockSize / bytesPerCRC
	}
	sum = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(nil, perCRC), perBlock)
	return fmt.Sprintf("MD5-of-%dMD5-of-%d%s", perBlock, perCRC, crc), append(sum, total[:]...), nil
}
