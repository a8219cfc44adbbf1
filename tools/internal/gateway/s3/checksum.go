package s3

import (
	"cmp"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/s3api/utils"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

var algorithms = []types.ChecksumAlgorithm{"CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256", "SHA512", "MD5", "XXHASH64", "XXHASH3", "XXHASH128"}

// A checksum is one of S3's, besides the ETag. The zero value is none.
type checksum struct {
	algorithm types.ChecksumAlgorithm
	kind      types.ChecksumType
	value     string // In base 64. A composite one ends in a hyphen and the number of parts.
}

// checksumField returns an algorithm's field in one of S3's messages, each of which has them all.
func checksumField(message any, algorithm types.ChecksumAlgorithm) **string {
	return reflect.ValueOf(message).Elem().FieldByName("Checksum" + string(algorithm)).Addr().Interface().(**string)
}

// checksumIn returns the one that a message has, if any.
func checksumIn(message any) checksum {
	for _, algorithm := range algorithms {
		if value := aws.ToString(*checksumField(message, algorithm)); value != "" {
			return checksum{algorithm, types.ChecksumTypeFullObject, value}
		}
	}
	return checksum{}
}

// addTo puts the checksum into a message.
func (c checksum) addTo(message any) {
	if c.value != "" {
		*checksumField(message, c.algorithm) = &c.value
	}
}

func hashType(algorithm types.ChecksumAlgorithm) utils.HashType {
	return cmp.Or(utils.HashType(strings.ToLower(string(algorithm))), utils.HashTypeNone)
}

// computeChecksum reads all of data.
func computeChecksum(data io.Reader, algorithm types.ChecksumAlgorithm) (checksum, error) {
	hashed, err := utils.NewHashReader(data, "", hashType(algorithm))
	if err != nil {
		return checksum{}, err
	}
	buffer := chunkio.GetBuffer(wire.FrameSize)
	defer chunkio.PutBuffer(buffer)
	_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, hashed, buffer)
	return checksum{algorithm, types.ChecksumTypeFullObject, hashed.Sum()}, err
}

// combine works out an object's checksum from those of its parts, which all have the algorithm.
func combine(algorithm types.ChecksumAlgorithm, kind types.ChecksumType, parts []part) (c checksum, err error) {
	c = checksum{algorithm, kind, parts[0].checksum.value}
	if kind == types.ChecksumTypeFullObject {
		for _, p := range parts[1:] {
			if c.value, err = utils.AddCRCChecksum(algorithm, c.value, p.checksum.value, p.info.Size()); err != nil {
				return c, err
			}
		}
		return c, nil
	}
	composite, err := utils.NewCompositeChecksumReader(hashType(algorithm))
	if err != nil {
		return c, err
	}
	for _, p := range parts {
		if err := composite.Process(p.checksum.value); err != nil {
			return c, err
		}
	}
	c.value = fmt.Sprint(composite.Sum(), "-", len(parts))
	return c, nil
}
