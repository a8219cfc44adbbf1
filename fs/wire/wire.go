// Package wire holds what clients, masters and chunkservers must agree on:
// messages, error kinds and limits. Its subpackages have the protocol of chunk data.
//
// It is exported because three trees need it. Neither it nor its subpackages
// are offered to users, and their names may change in any release.
package wire

import "time"

//go:generate go run ../../tools/internal/protogen

// The shape of chunks.
const (
	ChunkSize = 64 << 20 // The most that one chunk holds.
	BlockSize = 4 << 10  // The unit of checksums. A block is written once.
	FrameSize = 1 << 20  // The most data that one frame carries.
)

// Limits. docs/posix.md states them for users.
const (
	MaxName       = 255
	MaxTarget     = 4095
	MaxFileSize   = 1 << 60
	MaxLinks      = 65000
	MaxXattrValue = 64 << 10
	MaxXattrBytes = 256 << 10 // Names and values of one inode.
	MaxLocks      = 1 << 16   // Of one session.
	MaxRecord     = 16 << 20
	MaxCopies     = 9
	MaxRevoked    = 1 << 16  // Certificates and tokens.
	MaxOps        = 1024     // In one command.
	MaxExtents    = 16384    // In one operation.
	MaxReadGap    = 64 << 10 // Ranges of a chunk that are no further apart are read in one request.
	MaxMessage    = 16 << 20 // Of control traffic.
)

const (
	// RootIno is the inode number of the root directory.
	RootIno = 1
	// DefaultCopies is the root directory's replication in a new cluster.
	DefaultCopies = 3
	// ReservedInos is how many inode numbers a session reserves at a time.
	ReservedInos = 4096
	// SessionLease is how long a client may use its cache after a renewal.
	SessionLease = 10 * time.Second
)

// Blocks returns how many blocks n bytes fill.
func Blocks(n int) int { return (n + BlockSize - 1) / BlockSize }
