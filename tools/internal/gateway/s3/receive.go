package s3

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"io"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"

	"github.com/gfs/gfs/fs/wire/chunkio"
)

const bufferSize = 512 << 10

// receive writes the request's body, and checks it against all that the request says of it. want has
// the algorithm of the checksum to compute, if any, and its value if that is known.
func (r *request) receive(to io.Writer, body io.Reader, length int64, want checksum) (sum, error) {
	wantMD5, err := base64.StdEncoding.DecodeString(r.header.Get("Content-Md5"))
	if r.header["Content-Md5"] != nil && (err != nil || len(wantMD5) != md5.Size) {
		return sum{}, s3err.GetInvalidDigestErr(r.header.Get("Content-Md5"))
	}
	checked, err := utils.NewHashReader(body, want.value, hashType(want.algorithm))
	if err != nil {
		return sum{}, err
	}
	digest := md5.New()
	switch n, err := copyHashing(to, digest, checked, int(min(length+1, bufferSize))); {
	case err != nil:
		return sum{}, err
	case n != length:
		return sum{}, s3err.GetAPIError(s3err.ErrIncompleteBody)
	case len(wantMD5) > 0 && !bytes.Equal(digest.Sum(nil), wantMD5):
		return sum{}, s3err.GetBadDigestErr(utils.Base64SumString(digest.Sum(nil)), hex.EncodeToString(wantMD5))
	}
	got := sum{etag: hex.EncodeToString(digest.Sum(nil))}
	if want.algorithm != "" {
		got.checksum = checksum{want.algorithm, types.ChecksumTypeFullObject, checked.Sum()}
	}
	return got, nil
}

// copyHashing hashes each piece while it writes that and reads the next, since MD5 is the slowest step.
func copyHashing(to io.Writer, digest hash.Hash, from io.Reader, size int) (written int64, err error) {
	piece, spare := chunkio.GetBuffer(size), chunkio.GetBuffer(size)
	defer chunkio.PutBuffer(piece)
	defer chunkio.PutBuffer(spare)
	var hashing sync.WaitGroup
	defer hashing.Wait()
	for ; err == nil; piece, spare = spare, piece {
		n := 0
		// io.ReadFull would drop an error that comes with the last bytes, as that of a checksum does.
		for more := 0; n < size && err == nil; n += more {
			more, err = from.Read(piece[n:])
		}
		if err != nil && err != io.EOF {
			return written, err
		}
		hashing.Wait()
		read := piece[:n]
		hashing.Go(func() { digest.Write(read) })
		if _, err := to.Write(read); err != nil {
			return written, err
		}
		written += int64(n)
	}
	return written, nil
}
