package main

import (
	"cmp"
	"context"
	"path"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gfs/gfs/fs"
)

type controller struct {
	csi.UnimplementedControllerServer
	*layout
}

func (*controller) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	reply := new(csi.ControllerGetCapabilitiesResponse)
	for _, call := range []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME, csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		csi.ControllerServiceCapability_RPC_CLONE_VOLUME, csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
	} {
		reply.Capabilities = append(reply.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: call}},
		})
	}
	return reply, nil
}

func (c *controller) CreateVolume(ctx context.Context, r *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	wanted, err := specOf(r)
	if err != nil {
		return nil, err
	}
	volume := &csi.Volume{VolumeId: idFor(r.Name), ContentSource: r.VolumeContentSource}
	return &csi.CreateVolumeResponse{Volume: volume}, c.change(ctx, volumes, volume.VolumeId, func(ctx context.Context, client *fs.Client) (err error) {
		err = c.ensure(ctx, client, volumes, volume.VolumeId, func(dir string) error {
			source, err := c.sourceDir(ctx, client, wanted)
			if err != nil {
				return err
			}
			return wanted.make(ctx, client, dir, source)
		})
		if err == nil {
			volume.CapacityBytes, err = wanted.match(ctx, client, c.path(volumes, volume.VolumeId))
		}
		return err
	})
}

// sourceDir returns the tree that a new volume is to be a copy of, or "".
func (c *controller) sourceDir(ctx context.Context, client *fs.Client, s spec) (string, error) {
	switch s.sourceKind {
	case volumes:
		_, err := c.find(ctx, client, volumes, s.sourceID)
		return c.path(volumes, s.sourceID), err
	case snapshots:
		snapshot, err := c.describeSnapshot(ctx, client, s.sourceID)
		return path.Join(c.path(snapshots, s.sourceID), snapshot.GetSourceVolumeId()), err
	}
	return "", nil
}

func (c *controller) DeleteVolume(ctx context.Context, r *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	return &csi.DeleteVolumeResponse{}, c.remove(ctx, volumes, r.VolumeId)
}

// ControllerExpandVolume never lowers a quota, and gives none to a volume that has none.
func (c *controller) ControllerExpandVolume(ctx context.Context, r *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	size, err := sizeOf(r.CapacityRange)
	if err = cmp.Or(need(r.VolumeId != "", "a volume's id"), err, need(size > 0, "a size")); err != nil {
		return nil, err
	}
	reply, dir := new(csi.ControllerExpandVolumeResponse), c.path(volumes, r.VolumeId)
	return reply, c.change(ctx, volumes, r.VolumeId, func(ctx context.Context, client *fs.Client) error {
		if _, err := c.find(ctx, client, volumes, r.VolumeId); err != nil {
			return err
		}
		usage, err := client.Usage(ctx, dir)
		if reply.CapacityBytes = max(usage.Quota.Bytes, size); err != nil || usage.Quota.Bytes == 0 {
			return err
		}
		return client.SetQuota(ctx, dir, fs.Quota{Bytes: reply.CapacityBytes, Files: usage.Quota.Files})
	})
}

func (c *controller) ValidateVolumeCapabilities(ctx context.Context, r *csi.ValidateVolumeCapabilitiesRequest) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	if err := cmp.Or(need(r.VolumeId != "", "a volume's id"), need(len(r.VolumeCapabilities) > 0, "capabilities")); err != nil {
		return nil, err
	}
	reply := new(csi.ValidateVolumeCapabilitiesResponse)
	if err := checkCapabilities(r.VolumeCapabilities); err != nil {
		reply.Message = status.Convert(err).Message()
	} else {
		reply.Confirmed = &csi.ValidateVolumeCapabilitiesResponse_Confirmed{VolumeCapabilities: r.VolumeCapabilities}
	}
	return reply, c.exists(ctx, r.VolumeId)
}

func (c *controller) CreateSnapshot(ctx context.Context, r *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	if err := cmp.Or(need(r.Name != "", "a name"), need(r.SourceVolumeId != "", "a volume's id"), checkParameters(r.Parameters)); err != nil {
		return nil, err
	}
	reply, id := new(csi.CreateSnapshotResponse), idFor(r.Name)
	return reply, c.change(ctx, snapshots, id, func(ctx context.Context, client *fs.Client) (err error) {
		err = c.ensure(ctx, client, snapshots, id, func(dir string) error {
			if _, err := c.find(ctx, client, volumes, r.SourceVolumeId); err != nil {
				return err
			} else if err := client.Mkdir(ctx, dir, 0o755); err != nil {
				return err
			}
			return client.Snapshot(ctx, c.path(volumes, r.SourceVolumeId), path.Join(dir, r.SourceVolumeId), true)
		})
		if err == nil {
			reply.Snapshot, err = c.describeSnapshot(ctx, client, id)
		}
		if err == nil && reply.Snapshot.SourceVolumeId != r.SourceVolumeId {
			return status.Errorf(codes.AlreadyExists, "the snapshot %q exists, and is of the volume %s", r.Name, reply.Snapshot.SourceVolumeId)
		}
		return err
	})
}

func (c *controller) describeSnapshot(ctx context.Context, client *fs.Client, id string) (*csi.Snapshot, error) {
	info, err := c.find(ctx, client, snapshots, id)
	if err != nil {
		return nil, err
	}
	dir := c.path(snapshots, id)
	copies, err := client.ReadDir(ctx, dir)
	if err != nil {
		return nil, err
	} else if len(copies) != 1 {
		return nil, status.Errorf(codes.FailedPrecondition, "%s should hold the copy of one volume, and has %d names", dir, len(copies))
	}
	usage, err := client.Usage(ctx, dir)
	return &csi.Snapshot{
		SnapshotId: id, SourceVolumeId: copies[0].Name(), SizeBytes: usage.Stored, CreationTime: timestamppb.New(info.ModTime()), ReadyToUse: true,
	}, err
}

func (c *controller) DeleteSnapshot(ctx context.Context, r *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	return &csi.DeleteSnapshotResponse{}, c.remove(ctx, snapshots, r.SnapshotId)
}
