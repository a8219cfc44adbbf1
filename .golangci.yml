version: "2"
linters:
  default: standard
  enable: [depguard, misspell, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    # Imports run one way: tools → fuse → fs → wire, tools → masterd → raftlog,
    # masterd → wire, chunkd → wire, raftlog → leaseclock.
    depguard:
      rules:
        wire:
          list-mode: lax
          files: ["${base-path}/fs/wire/**"]
          allow: [github.com/gfs/gfs/fs/wire]
          deny: [{pkg: github.com/gfs/gfs}]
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
          allow: [github.com/gfs/gfs/raftlog, github.com/gfs/gfs/fs/wire/leaseclock]
          deny: [{pkg: github.com/gfs/gfs}]
        masterd:
          list-mode: lax
          files: ["${base-path}/masterd/**"]
          allow: [github.com/gfs/gfs/masterd, github.com/gfs/gfs/raftlog, github.com/gfs/gfs/fs/wire]
          deny: [{pkg: github.com/gfs/gfs}]
        chunkd:
          list-mode: lax
          files: ["${base-path}/chunkd/**"]
          allow: [github.com/gfs/gfs/chunkd, github.com/gfs/gfs/fs/wire]
          deny: [{pkg: github.com/gfs/gfs}]
formatters:
  enable: [gofmt]
