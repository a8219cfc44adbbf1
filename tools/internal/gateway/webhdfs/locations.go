package webhdfs

import (
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strconv"

	"github.com/gfs/gfs/fs"
)

func (r *request) blockLocations() error {
	begin := func(int64) string { return `{"BlockLocations":{"BlockLocation":` }
	return r.sendBlocks(begin, func(b block) object {
		hosts := []string{}
		for _, address := range b.replicas {
			hosts = append(hosts, hostOf(address))
		}
		return object{
			"offset": b.start, "length": b.end - b.start, "hosts": hosts, "names": append([]string{}, b.replicas...),
			"storageTypes": b.storageTypes(), "cachedHosts": []string{}, "topologyPaths": []string{}, "corrupt": false,
		}
	})
}

// locatedBlocks gives the same in the form of HDFS's own protocol, which older
// clients such as Hadoop 3.3.4's ask for. They read every field here, but use only
// the ranges and the addresses.
func (r *request) locatedBlocks() error {
	begin := func(size int64) string {
		return fmt.Sprintf(`{"LocatedBlocks":{"fileLength":%d,"isUnderConstruction":false,"isLastBlockComplete":true,"lastLocatedBlock":null,"locatedBlocks":`, size)
	}
	return r.sendBlocks(begin, func(b block) object {
		servers := []object{}
		for _, address := range b.replicas {
			host := hostOf(address)
			port, _ := strconv.Atoi((&url.URL{Host: address}).Port()) // A chunkserver's address has one.
			servers = append(servers, object{
				"name": address, "hostName": host, "ipAddr": host, "xferPort": port, "infoPort": port, "ipcPort": port,
				"storageID": address, "networkLocation": "/default-rack",
			})
		}
		return object{
			"startOffset": b.start, "block": object{"blockPoolId": "gfs", "blockId": b.start, "generationStamp": 0, "numBytes": b.end - b.start},
			"locations": servers, "storageTypes": b.storageTypes(), "cachedLocations": []object{}, "isCorrupt": false,
		}
	})
}

// sendBlocks replies with the blocks in the request's range, as an array in two
// objects. begin returns the JSON before the array, for a file of that size.
func (r *request) sendBlocks(begin func(size int64) string, describe func(block) object) error {
	offset, length := r.span()
	if r.invalid != nil {
		return r.invalid
	}
	info, err := r.client.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	list := r.beginArray(begin(info.Size()))
	end := offset + min(length, info.Size()-offset)
	err = eachBlock(r.client.Extents(r.ctx, r.path, offset), offset, end, func(b block) error { return list.add(describe(b)) })
	if err != nil {
		return err
	}
	return list.end("}}")
}

// A block is a range of a file that has one set of replicas. A hole has none.
type block struct {
	start, end int64
	replicas   []string
}

func (b block) storageTypes() []string { return slices.Repeat([]string{"DISK"}, len(b.replicas)) }

// eachBlock covers [start, end) without gaps, as Hadoop's input formats require.
// It joins neighbours on the same chunkservers, up to the size of a chunk.
func eachBlock(extents iter.Seq2[fs.Extent, error], start, end int64, yield func(block) error) error {
	last := block{start: start, end: start}
	extend := func(to int64, replicas []string) (err error) {
		if to <= last.end {
			return nil
		}
		if last.end > last.start && (to-last.start > blockSize || !slices.Equal(replicas, last.replicas)) {
			err = yield(last)
			last.start = last.end
		}
		last.end, last.replicas = to, replicas
		return err
	}
	for e, err := range extents {
		if err == nil {
			err = extend(min(e.Offset, end), nil)
		}
		if err == nil {
			err = extend(min(e.Offset+e.Length, end), slices.Sorted(slices.Values(e.Replicas)))
		}
		if err != nil {
			return err
		}
		if last.end >= end {
			break
		}
	}
	if err := extend(end, nil); err != nil || last.end == last.start {
		return err
	}
	return yield(last)
}
