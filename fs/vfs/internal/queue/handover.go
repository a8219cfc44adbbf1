package queue

import "context"

// leastRoom is the least that Narrow leaves to writers.
const leastRoom = 4 << 20

// Narrow halves the data that writers may leave uncommitted, so that it takes less time to commit it all.
func (q *Queue) Narrow() { q.room = max(min(q.room, q.uploader.Buffered)/2, leastRoom) }

// Widen undoes every Narrow.
func (q *Queue) Widen() {
	q.room = q.config.Buffers
	q.mon.Announce()
}

// Empty reports whether the queue has no change, and the session no delegation or open chunk.
func (q *Queue) Empty() bool {
	return len(q.filling)+len(q.queued)+len(q.flying)+len(q.grants.dirs) == 0 && q.uploader.Idle()
}

// GiveUp makes the queue Empty, provided that it is given no new changes.
func (q *Queue) GiveUp(ctx context.Context) (err error) {
	for err == nil && !q.Empty() {
		q.enqueueAllData()
		q.uploader.EndStreams(true)
		q.releaseIdle(-1)
		if err = q.Await(ctx, q.All()...); err == nil {
			err = ctx.Err()
		}
	}
	return err
}
