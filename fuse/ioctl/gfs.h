/* The ioctls of a gfs mount. This ABI never changes. */
#ifndef GFS_H
#define GFS_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define GFS_SNAPSHOT_READ_ONLY 1
#define GFS_SNAPSHOT_OWN_DIRECTORY 2 /* it goes in the source's .snapshot, and directory is zero */

struct gfs_snapshot {
	__u64 directory; /* st_ino of the directory that gets the snapshot */
	__u32 flags;
	__u32 reserved; /* zero */
	char name[256]; /* ends with a zero byte */
};

/* On the file or directory to copy. The directory is on the same mount. */
#define GFS_IOC_SNAPSHOT _IOW('G', 0x81, struct gfs_snapshot)
/* On the directory that holds the snapshot. Only name is set. */
#define GFS_IOC_DELETE_SNAPSHOT _IOW('G', 0x82, struct gfs_snapshot)

#define GFS_MAX_RECORD (16 << 20)
#define GFS_APPEND_PIECE 16352
#define GFS_APPEND_MORE 1    /* the record goes on in the next call */
#define GFS_APPEND_DISCARD 2 /* forget the pieces sent so far */

struct gfs_append {
	__u64 id;     /* zero to begin a record; after that, as the last call left it */
	__u64 offset; /* set by a record's last call: where it landed */
	__u32 length; /* of data */
	__u32 flags;
	__u8 data[GFS_APPEND_PIECE];
};

/* On a file that is open for writing. A call without flags ends the record, and
 * returns when it is on disk. EMSGSIZE and ENOBUFS discard the record. */
#define GFS_IOC_APPEND _IOWR('G', 0x83, struct gfs_append)

/* Number 0x84 is for gfsctl. */

#endif
