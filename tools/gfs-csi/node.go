package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fs"
)

// node stages a volume by mounting it once, and publishes it to each pod by a bind mount of that.
// So the pods of a node share one cache, as they would on a local disk.
type node struct {
	csi.UnimplementedNodeServer
	name   string
	layout *layout
	host   *host
	turns  turns // By volume.
}

func (n *node) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: n.name}, nil
}

func (*node) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	reply := new(csi.NodeGetCapabilitiesResponse)
	for _, call := range []csi.NodeServiceCapability_RPC_Type{
		csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME, csi.NodeServiceCapability_RPC_GET_VOLUME_STATS,
	} {
		reply.Capabilities = append(reply.Capabilities, &csi.NodeServiceCapability{
			Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: call}},
		})
	}
	return reply, nil
}

func (n *node) NodeStageVolume(ctx context.Context, r *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	flags, err := mountFlags(r.VolumeCapability)
	if err = cmp.Or(need(r.VolumeId != "", "a volume's id"), need(path.IsAbs(r.StagingTargetPath), "an absolute staging path"), err); err != nil {
		return nil, err
	}
	return &csi.NodeStageVolumeResponse{}, n.turns.take(ctx, r.VolumeId, func() error { return n.stage(ctx, r.VolumeId, r.StagingTargetPath, flags) })
}

// stage returns nil only if a live mount of the volume is at dir.
func (n *node) stage(ctx context.Context, id, dir string, flags []string) error {
	if m, err := liveMount(id, dir); err != nil {
		return err
	} else if m != nil {
		return checkCurrent(ctx, m)
	} else if err := n.layout.exists(ctx, id); err != nil {
		return err
	} else if err := n.host.mount(id, n.layout.path(volumes, id), dir, flags); err != nil {
		return err
	} else if m, err := liveMount(id, dir); m == nil {
		return cmp.Or(err, errNotShared(dir))
	}
	slog.Info("mounted", "volume", id, "dir", dir)
	return nil
}

func (n *node) NodeUnstageVolume(ctx context.Context, r *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	if err := cmp.Or(need(r.VolumeId != "", "a volume's id"), need(path.IsAbs(r.StagingTargetPath), "an absolute staging path")); err != nil {
		return nil, err
	}
	return &csi.NodeUnstageVolumeResponse{}, n.turns.take(ctx, r.VolumeId, func() error {
		if err := commit(r.VolumeId, r.StagingTargetPath); err != nil {
			return err
		} else if err := unmount(r.VolumeId, r.StagingTargetPath); err != nil {
			return err
		}
		return n.host.forget(r.VolumeId)
	})
}

func (n *node) NodePublishVolume(ctx context.Context, r *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	flags, err := mountFlags(r.VolumeCapability)
	if err = cmp.Or(need(r.VolumeId != "", "a volume's id"), need(path.IsAbs(r.TargetPath), "an absolute target path"), err); err != nil {
		return nil, err
	} else if !path.IsAbs(r.StagingTargetPath) {
		return nil, status.Error(codes.FailedPrecondition, "the request lacks an absolute staging path")
	}
	mode := r.VolumeCapability.AccessMode.Mode
	readOnly := r.Readonly || slices.Contains(flags, readOnlyFlag) ||
		mode == csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY || mode == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
	return &csi.NodePublishVolumeResponse{}, n.turns.take(ctx, r.VolumeId, func() error {
		switch m, err := liveMount(r.VolumeId, r.TargetPath); {
		case err != nil:
			return err
		case m == nil:
			// The kubelet stages a volume only once, and that mount may have died since.
			if err := n.stage(ctx, r.VolumeId, r.StagingTargetPath, flags); err != nil {
				return err
			} else if err := bind(r.StagingTargetPath, r.TargetPath, readOnly); err != nil {
				return err
			}
		case m.ReadOnly != readOnly:
			return status.Errorf(codes.AlreadyExists, "the volume is at %s already, where read-only is %t", r.TargetPath, m.ReadOnly)
		}
		return n.host.checkSees(r.TargetPath)
	})
}

func (n *node) NodeUnpublishVolume(ctx context.Context, r *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	if err := cmp.Or(need(r.VolumeId != "", "a volume's id"), need(path.IsAbs(r.TargetPath), "an absolute target path")); err != nil {
		return nil, err
	}
	return &csi.NodeUnpublishVolumeResponse{}, n.turns.take(ctx, r.VolumeId, func() error {
		if err := unmount(r.VolumeId, r.TargetPath); err != nil {
			return err
		}
		// Rmdir can delete no file, whatever is mounted there by now.
		switch err := unix.Rmdir(r.TargetPath); err {
		case nil, unix.ENOENT:
		case unix.ENOTEMPTY:
			slog.Warn("a target holds files of this node, and is left for an operator", "dir", r.TargetPath)
		default:
			return &os.PathError{Op: "remove", Path: r.TargetPath, Err: err}
		}
		return nil
	})
}

// NodeGetVolumeStats asks the cluster. In an outage, a question to the mount would keep that from being unmounted.
func (n *node) NodeGetVolumeStats(ctx context.Context, r *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	if err := cmp.Or(need(r.VolumeId != "", "a volume's id"), need(r.VolumePath != "", "a path")); err != nil {
		return nil, err
	} else if m, _ := mountOf(r.VolumeId, r.VolumePath); m == nil {
		return nil, status.Errorf(codes.NotFound, "the volume %q is not mounted at %s", r.VolumeId, r.VolumePath)
	}
	var total, free uint64
	err := n.layout.connect(ctx, func(ctx context.Context, client *fs.Client) error {
		volume, err := client.Sub(ctx, n.layout.path(volumes, r.VolumeId))
		if err == nil {
			total, free, err = volume.Space(ctx)
		}
		return err
	})
	// It leaves out inodes, since a volume has no limit on them.
	return &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{{
		Unit: csi.VolumeUsage_BYTES, Total: int64(total), Available: int64(free), Used: int64(total - free),
	}}}, err
}
