package replicas

import (
	"errors"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// job is a copy, a trim, or one and then the other, which is a move.
type job struct {
	chunk      Chunk
	target     *server // Nil if nothing is copied.
	sources    []*server
	keep, drop []*server // Empty if nothing is trimmed.
}

// servers lists, once each, those that the job keeps busy.
func (j *job) servers() []*server {
	servers := slices.Concat(j.keep, j.drop)
	if j.target != nil {
		for _, s := range []*server{j.target, j.sources[0]} {
			if !slices.Contains(servers, s) {
				servers = append(servers, s)
			}
		}
	}
	return servers
}

// start runs a job on a chunk that has none. One on a shard has the whole stripe to itself.
func (l *leader) start(j *job) {
	c, servers, sources := j.chunk, j.servers(), addresses(j.sources)
	var shards *wire.ShardMap
	if l.claim(c.Handle); c.Stripe != nil {
		l.claim(unit(c))
		shards = l.shardMap(c.Stripe)
	}
	l.running++
	for _, s := range servers {
		s.jobs++
	}
	if j.target != nil {
		j.target.incoming += uint64(c.Length)
		l.copying++
	}
	l.spawn(func() error {
		if j.target != nil {
			if err := l.copy(c, j.target, sources, shards); err != nil {
				return err
			}
		}
		return l.trim(j)
	}, func(err error) {
		if l.release(c.Handle); c.Stripe != nil {
			l.release(unit(c))
		}
		l.running--
		for _, s := range servers {
			s.jobs--
		}
		l.expectReports(unit(c))
		l.dirty.add(unit(c))
		l.workedAt = l.clock
		if err == nil || l.term.Err() != nil {
			delete(l.retries, unit(c))
			return
		}
		if l.missing.has(unit(c)) && wire.KindOf(err) == wire.Kind_CORRUPT {
			l.unrepairable.add(unit(c))
		}
		retry := l.retries[unit(c)]
		retry.fail(l.clock, maxChunkPause)
		l.retries[unit(c)] = retry
		l.cfg.Logger.Warn("cannot repair or move a chunk", "chunk", c.Handle, "error", err)
	})
}

// copy makes a replica from the sources or, if it is a shard's, from the map.
func (l *leader) copy(c Chunk, target *server, sources []string, shards *wire.ShardMap) (err error) {
	req := &wire.BuildRequest{Authority: l.authority, Handle: c.Handle}
	if l.cfg.RepairRate > 0 {
		req.BytesPerSecond = max(l.cfg.RepairRate/jobsPerServer, 1)
	}
	if shards == nil {
		req.Sources = []*wire.BuildRequest_Source{{Handle: c.Handle, Length: c.Length, Replicas: sources}}
		err = l.build(l.term, target, req)
	} else if _, err = l.buildShard(l.term, target, &wire.ShardRequest{Build: req, Shards: shards, Decode: true}); wire.KindOf(err) == wire.Kind_CORRUPT {
		l.checkStripe(l.term, l.authority, c.Stripe, true) // Some source may be wrong, though its checksums pass.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	target.incoming -= uint64(c.Length)
	l.copying--
	if err == nil {
		l.copiedBytes += uint64(c.Length)
	}
	return err
}

// trim is the only place where a live chunk loses a replica.
func (l *leader) trim(j *job) error {
	c := j.chunk
	if err := errors.Join(l.compare(l.term, l.authority, j.keep, c, c.Length)...); err != nil {
		return err
	}
	for _, s := range j.drop {
		if err := l.remove(l.term, l.authority, s, []uint64{c.Handle}); err != nil {
			l.mu.Lock()
			l.doubts[replica{c.Handle, s.id}] = l.clock
			l.mu.Unlock()
			return err
		}
	}
	return nil
}
