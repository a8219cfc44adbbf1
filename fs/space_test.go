package fs_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
)

func TestAUserWithinAQuotaLeavesRoomForOthers(t *testing.T) {
	const capacity, size, piece = 24 << 20, 4 << 20, 64 << 10
	data := noise(1, size)
	for name, churn := range map[string]func(*fs.Client, *rand.Rand) error{
		"through the trash": func(c *fs.Client, _ *rand.Rand) error {
			if err := c.Remove(ctx, "q/file"); err != nil {
				return err
			}
			return c.WriteFile(ctx, "q/file", data, 0o644)
		},
		"through overwrites": func(c *fs.Client, random *rand.Rand) error {
			f := must(c.OpenFile(ctx, "q/file", os.O_WRONLY, 0))
			for range size / piece {
				at := random.IntN(size - piece)
				must(f.WriteAt(data[at:][:piece], int64(at)))
			}
			return f.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulateWithCapacities(t, 1, []uint64{capacity, capacity, capacity}, func(t *testing.T, cluster *cluster) {
				user, other, random := cluster.dial(t, fs.Config{}), cluster.dial(t, fs.Config{}), seeded(t)
				build(t, user, "q/")
				ok(t, user.SetQuota(ctx, "q", fs.Quota{Bytes: size}))
				ok(t, user.WriteFile(ctx, "q/file", data, 0o644))
				for round := range 3 * capacity / size {
					ok(t, churn(user, random))
					ok(t, other.WriteFile(ctx, fmt.Sprint("other", round), data[:piece], 0o644))
				}
				sameBytes(t, "the user's file", must(other.ReadFile(ctx, "q/file")), data)
			})
		})
	}
}

func TestTheCompactorFreesDeadBytesAndThenRests(t *testing.T) {
	const files, size = 100, 100 << 10
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{})
		for i := range files {
			ok(t, c.WriteFile(ctx, fmt.Sprint(i), noise(i, size), 0o644))
		}
		for i := files / 10; i < files; i++ {
			ok(t, c.Remove(ctx, fmt.Sprint(i)))
		}
		must(c.EmptyTrash(ctx))
		time.Sleep(time.Minute)
		if used, live := cluster.metric(t, cluster.chunkservers[0], "gfs_chunkserver_used_bytes"), files/10*size; used > live*3/2 {
			t.Errorf("a chunkserver holds %d bytes for %d of files", used, live)
		}
		commands := cluster.metric(t, cluster.masters[0], "gfs_master_applied_commands")
		time.Sleep(5 * time.Minute)
		equal(t, "the commands applied after a rest", cluster.metric(t, cluster.masters[0], "gfs_master_applied_commands"), commands)
		for i := range files / 10 {
			sameBytes(t, "a file that was moved", must(c.ReadFile(ctx, fmt.Sprint(i))), noise(i, size))
		}
	})
}

func TestASmallChunkserverThatIsFullCostsNeitherTimeNorTheTrash(t *testing.T) {
	simulateWithCapacities(t, 1, []uint64{8 << 20, 1 << 30, 1 << 30}, func(t *testing.T, cluster *cluster) {
		c := cluster.dial(t, fs.Config{})
		build(t, c, "deleted")
		ok(t, c.Remove(ctx, "deleted"))
		for i := range 12 {
			ok(t, c.WriteFile(ctx, fmt.Sprint(i), noise(i, 1<<20), 0o644))
		}
		equal(t, "the entries in the trash", cluster.metric(t, cluster.masters[0], "gfs_master_trash_entries"), 1)
	})
}

func TestFewerCopiesNeedNoRewrite(t *testing.T) {
	simulate(t, 1, 3, func(t *testing.T, cluster *cluster) {
		sum := func(metric string) (total int) {
			for _, address := range cluster.chunkservers {
				total += cluster.metric(t, address, "gfs_chunkserver_"+metric)
			}
			return total
		}
		c := cluster.dial(t, fs.Config{})
		ok(t, c.WriteFile(ctx, "file", noise(1, 4<<20), 0o644))
		time.Sleep(time.Minute)
		written := sum("written_bytes_total")
		ok(t, c.SetCopies(ctx, "file", 2))
		time.Sleep(time.Minute)
		equal(t, "the replicas", sum("chunks"), 2)
		equal(t, "the bytes written", sum("written_bytes_total"), written)
	})
}
