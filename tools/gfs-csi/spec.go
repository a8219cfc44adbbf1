package main

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
)

// sourceXattr says what a volume was made from, so that a repeated request can be told from another.
const sourceXattr = "trusted.gfs.csi.source"

// spec is what a request asks of a new volume.
type spec struct {
	size         int64 // Its quota, or zero for none.
	least, limit int64 // The range of sizes that will do.
	copies       int   // Zero for as many as the directory above, or the source, has.
	sourceKind   kind  // Empty for none.
	sourceID     string
}

func specOf(r *csi.CreateVolumeRequest) (s spec, err error) {
	s.least, s.limit = r.CapacityRange.GetRequiredBytes(), r.CapacityRange.GetLimitBytes()
	s.size, err = sizeOf(r.CapacityRange)
	if err = cmp.Or(need(r.Name != "", "a name"), need(len(r.VolumeCapabilities) > 0, "capabilities"), err,
		checkCapabilities(r.VolumeCapabilities), checkParameters(r.Parameters, "copies")); err != nil {
		return s, err
	}
	if text, given := r.Parameters["copies"]; given {
		if s.copies, err = strconv.Atoi(text); err != nil || s.copies < 1 || s.copies > wire.MaxCopies {
			return s, status.Errorf(codes.InvalidArgument, "the parameter copies must be from 1 to %d, not %q", wire.MaxCopies, text)
		}
	}
	if from := r.VolumeContentSource.GetSnapshot(); from != nil {
		s.sourceKind, s.sourceID = snapshots, from.SnapshotId
	} else if from := r.VolumeContentSource.GetVolume(); from != nil {
		s.sourceKind, s.sourceID = volumes, from.VolumeId
	}
	return s, need(r.VolumeContentSource == nil || s.sourceID != "", "its source's id")
}

func sizeOf(r *csi.CapacityRange) (int64, error) {
	least, most := r.GetRequiredBytes(), r.GetLimitBytes()
	if least < 0 || most != 0 && most < least {
		return 0, status.Errorf(codes.InvalidArgument, "no size lies between %d and %d bytes", least, most)
	}
	return cmp.Or(least, most), nil
}

// checkParameters refuses what is not known, as it may be a slip in a class.
func checkParameters(parameters map[string]string, known ...string) error {
	for name := range parameters {
		if !slices.Contains(known, name) && !strings.HasPrefix(name, "csi.storage.k8s.io/") {
			return status.Errorf(codes.InvalidArgument, "unknown parameter %q; the known ones are %q", name, known)
		}
	}
	return nil
}

func checkCapabilities(capabilities []*csi.VolumeCapability) error {
	for _, capability := range capabilities {
		if _, err := mountFlags(capability); err != nil {
			return err
		}
	}
	return nil
}

// mountFlags turns a volume's mount options into flags of gfsctl mount. It refuses a capability that volumes lack.
func mountFlags(capability *csi.VolumeCapability) (flags []string, _ error) {
	if err := need(capability.GetAccessMode().GetMode() != csi.VolumeCapability_AccessMode_UNKNOWN, "a capability with an access mode"); err != nil {
		return nil, err
	} else if capability.GetMount() == nil {
		return nil, status.Error(codes.InvalidArgument, "a gfs volume is a filesystem, and cannot be a block device")
	}
	for option := range strings.SplitSeq(strings.Join(capability.GetMount().MountFlags, ","), ",") {
		switch {
		case option == "ro":
			flags = append(flags, readOnlyFlag)
		case option == "noexec":
			flags = append(flags, "--no-exec")
		case option == "writeback", strings.HasPrefix(option, "timeout="), strings.HasPrefix(option, "buffers="):
			flags = append(flags, "--"+option)
		case !slices.Contains([]string{"", "defaults", "rw", "nosuid", "nodev", "noatime", "relatime"}, option): // Every mount is so.
			return nil, status.Errorf(codes.InvalidArgument, "unknown mount option %q; there are ro, noexec, writeback, timeout= and buffers=", option)
		}
	}
	return flags, nil
}

const readOnlyFlag = "--read-only"

func (s spec) origin() string { return string(s.sourceKind) + "/" + s.sourceID }

// make makes the volume at dir, as a copy of the tree at source unless that is "".
func (s spec) make(ctx context.Context, client *fs.Client, dir, source string) (err error) {
	if source == "" {
		err = client.Mkdir(ctx, dir, 0o777)
	} else if usage, failure := client.Usage(ctx, source); failure != nil {
		return failure
	} else if s.size > 0 && usage.Stored > s.size {
		return status.Errorf(codes.OutOfRange, "%s holds %d bytes, which do not fit in %d", source, usage.Stored, s.size)
	} else {
		err = client.RestoreSnapshot(ctx, source, dir) // Unlike Snapshot, it makes an ordinary directory.
	}
	if err == nil && s.copies > 0 {
		err = client.SetCopies(ctx, dir, s.copies)
	}
	if err != nil {
		return err
	}
	return cmp.Or(client.SetQuota(ctx, dir, fs.Quota{Bytes: s.size}), client.SetXattr(ctx, dir, sourceXattr, []byte(s.origin())))
}

// match returns the size of the volume at dir, or fails with the code AlreadyExists if that is not as asked.
func (s spec) match(ctx context.Context, client *fs.Client, dir string) (int64, error) {
	info, errInfo := client.Stat(ctx, dir)
	usage, errUsage := client.Usage(ctx, dir)
	xattrs, err := client.Xattrs(ctx, dir)
	if err = cmp.Or(errInfo, errUsage, err); err != nil {
		return 0, err
	}
	size := usage.Quota.Bytes
	if size < s.least || s.limit > 0 && (size == 0 || size > s.limit) || s.copies > 0 && info.Copies() != s.copies || string(xattrs[sourceXattr]) != s.origin() {
		return 0, status.Errorf(codes.AlreadyExists, "%s exists, with another size, number of copies or source", dir)
	}
	return size, nil
}
