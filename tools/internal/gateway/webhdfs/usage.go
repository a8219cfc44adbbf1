package webhdfs

import (
	"cmp"
	"math"

	"github.com/gfs/gfs/fs"
)

const noQuota = -1

func (r *request) contentSummary() error {
	u, reply, err := r.measure()
	if err != nil {
		return err
	}
	reply["fileCount"], reply["directoryCount"], reply["length"], reply["ecPolicy"] = u.Files, u.Directories, u.Length, ""
	return r.send("ContentSummary", reply)
}

func (r *request) quotaUsage() error {
	u, reply, err := r.measure()
	if err != nil {
		return err
	}
	reply["fileAndDirectoryCount"] = u.Files + u.Directories
	return r.send("QuotaUsage", reply)
}

// measure returns usage as HDFS counts it, with the directory itself and with
// every copy, and the part of the reply that both operations have.
func (r *request) measure() (fs.Usage, object, error) {
	info, err := r.client.Stat(r.ctx, r.path)
	if err != nil {
		return fs.Usage{}, nil, err
	}
	u, err := r.client.Usage(r.ctx, r.path)
	if info.IsDir() {
		u.Directories++
	}
	names := int64(noQuota)
	if u.Quota.Files > 0 {
		names = min(u.Quota.Files, math.MaxInt64-1) + 1
	}
	space := int64(math.MaxInt64)
	if copies := int64(info.Copies()); u.Quota.Bytes <= space/max(copies, 1) {
		space = cmp.Or(u.Quota.Bytes*copies, noQuota)
	}
	return u, object{"spaceConsumed": u.Raw, "quota": names, "spaceQuota": space}, err
}

func (r *request) space() error {
	total, free, err := r.client.Space(r.ctx)
	if err != nil {
		return err
	}
	return r.send("FsStatus", object{"capacity": total, "used": total - free, "remaining": free})
}

func (r *request) serverDefaults() error {
	root, err := r.client.Stat(r.ctx, "/")
	if err != nil {
		return err
	}
	const crc32c = 2 // In Hadoop's numbering.
	return r.send("FsServerDefaults", object{
		"blockSize": blockSize, "replication": root.Copies(), "bytesPerChecksum": bytesPerCRC, "checksumType": crc32c,
		"writePacketSize": bufferSize, "fileBufferSize": bufferSize, "encryptDataTransfer": false,
		"trashInterval": 0, "keyProviderUri": "", "defaultStoragePolicyId": 0,
	})
}
