package wire

// A directory snapshot is reached as DIR/.snapshot/NAME. It stores no inodes of its own, but the
// masters give each .snapshot, and each file in a snapshot, an inode number that lasts.
const (
	// SnapshotLevel is the first that has directory snapshots.
	SnapshotLevel = 2
	// SnapshotDir is the name under which a directory shows its snapshots.
	SnapshotDir = ".snapshot"
	// OwnSnapshots stands for the source's .snapshot, which may not exist yet, as the place for a
	// snapshot. Added to a directory's inode number it gives that of its .snapshot.
	OwnSnapshots = 1 << 61
	// InSnapshots is the first inode number of those in directory snapshots.
	InSnapshots = 1 << 62
)

// IsSnapshotDir reports whether an inode is a .snapshot. No client is told when one changes.
func IsSnapshotDir(ino uint64) bool { return ino/OwnSnapshots == 1 }

// InSnapshot reports whether an inode is part of a directory snapshot, and so never changes.
func InSnapshot(ino uint64) bool { return ino/InSnapshots == 1 }
