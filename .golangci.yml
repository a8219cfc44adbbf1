version: "2"
linters:
  default: standard
  enable: [depguard, misspell, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    # Imports run one way: tools → fuse → the client, and tools → masterd → raftlog.
    # The client (fs and fs/vfs), masterd, chunkd and raftlog share the other packages of fs.
    depguard:
      rules:
        wire:
          list-mode: lax
          files: ["${base-path}/fs/wire/*.go"]
          deny: [{pkg: github.com/gfs/gfs}]
        below-the-client:
          list-mode: lax
          files: ["${base-path}/{masterd,chunkd,raftlog}/**", "${base-path}/fs/*/**", "!${base-path}/fs/{vfs,record}/**"]
          deny: [{pkg: github.com/gfs/gfs/fs$}, {pkg: github.com/gfs/gfs/fs/vfs}]
        fs:
          list-mode: lax
          files: ["${base-path}/fs/**", "!${base-path}/fs/*_test.go"]
          allow: [github.com/gfs/gfs/fs]
          deny: [{pkg: github.com/gfs/gfs}]
        # These run the daemons in their own process, under the race detector.
        fs-tests:
          list-mode: lax
          files: ["${base-path}/fs/*_test.go"]
          allow: [github.com/gfs/gfs/fs, github.com/gfs/gfs/masterd, github.com/gfs/gfs/chunkd]
          deny: [{pkg: github.com/gfs/gfs}]
        fuse:
          list-mode: lax
          files: ["${base-path}/fuse/**"]
          allow: [github.com/gfs/gfs/fs, github.com/gfs/gfs/fuse]
          deny: [{pkg: github.com/gfs/gfs}]
        raftlog:
          list-mode: lax
          files: ["${base-path}/raftlog/**"]
          allow: [github.com/gfs/gfs/raftlog, github.com/gfs/gfs/fs/leaseclock, github.com/gfs/gfs/fs/host]
          deny: [{pkg: github.com/gfs/gfs}]
        masterd:
          list-mode: lax
          files: ["${base-path}/masterd/**"]
          allow: [github.com/gfs/gfs/masterd, github.com/gfs/gfs/raftlog, github.com/gfs/gfs/fs]
          deny: [{pkg: github.com/gfs/gfs}]
        chunkd:
          list-mode: lax
          files: ["${base-path}/chunkd/**"]
          allow: [github.com/gfs/gfs/chunkd, github.com/gfs/gfs/fs]
          deny: [{pkg: github.com/gfs/gfs}]
formatters:
  enable: [gofmt]
