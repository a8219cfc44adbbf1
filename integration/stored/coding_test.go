package stored

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// Archives from level 2 on have a coded file for each of these policies.
var policies = map[string]fs.Coding{"/coded": {Data: 2, Parity: 1}, "/packed": {Data: 2, Parity: 1, Compress: true}}

// codedBytes ends in a frame that does not shrink.
func codedBytes() (data []byte) {
	for i := range 2 * wire.PackedFrame / 16 {
		data = fmt.Appendf(data, "line %10d\n", i)
	}
	return append(data, cluster.Bytes(1, wire.BlockSize)...)
}

func fillCoded(t *testing.T, c *cluster.Cluster) {
	client := c.Client()
	for name, policy := range policies {
		must(t, client.WriteFile(t.Context(), name, codedBytes(), 0o644))
		must(t, client.SetCoding(t.Context(), name, policy))
	}
	must(t, client.Close())
	c.Await("coding", func(s *wire.MasterStatus) bool { return s.Coding.Chunks == uint64(len(policies)) })
}

// checkCoded does without each chunkserver in turn, so that every shard is decoded from.
func checkCoded(t *testing.T, c *cluster.Cluster) {
	for _, p := range c.Chunkservers {
		client := c.Client()
		p.Kill()
		for name, policy := range policies {
			info, err := client.MeasureCoding(t.Context(), name)
			must(t, err)
			equal(t, "the policy of "+name, info.Coding, policy)
			equal(t, "the coded bytes of "+name, info.Coded, int64(len(codedBytes())))
			equal(t, "whether it has shrunk", info.Raw < info.Coded, policy.Compress)
			if got, err := client.ReadFile(t.Context(), name); err != nil || !bytes.Equal(got, codedBytes()) {
				t.Errorf("%s is wrong without %s: %v", name, p.Name, err)
			}
		}
		must(t, client.Close())
		p.Start()
		c.AwaitHealthy()
	}
}
