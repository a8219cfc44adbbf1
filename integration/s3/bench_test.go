package s3test

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/integration/internal/cluster"
)

// These do a fixed amount of work, and report rates: run them with -benchtime 1x.

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func seconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

// inTurn runs steps from another one on in each round, so that none always comes first.
func inTurn(round int, steps ...func()) {
	for i := range steps {
		steps[(round+i)%len(steps)]()
	}
}

// BenchmarkLarge moves one object in one request, and one file through a mount, in turn. Neither reader has seen
// its file before. The body is unsigned, as over HTTPS, and then signed with SHA-256, as over plain HTTP.
func BenchmarkLarge(b *testing.B) {
	const size, rounds = 512 << 20, 6
	c := cluster.Start(b, cluster.Options{})
	writer, reader, s, client := c.Mount(), c.Mount(), startSite(b, c, "/", ""), c.Client()
	block, buffer, digest := cluster.Bytes(1, 1<<20), make([]byte, 1<<20), sha256.New()
	fill := func(w io.Writer) {
		for range size / len(block) {
			must(w.Write(block))
		}
	}
	drain := func(r io.ReadCloser) {
		equal(b, "the bytes read", must(io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{r}, buffer)), size)
		cluster.Must(b, r.Close())
	}
	put := func(key string, headers ...string) float64 {
		r := s.signed("PUT /data/"+key, nil, size, headers...)
		return seconds(func() {
			conn := must(net.Dial("tcp", s.daemon.Address)) // net/http's client would copy the body in small pieces.
			defer conn.Close()
			must(conn.Write(headOf(r)))
			fill(conn)
			equal(b, "the status", must(http.ReadResponse(bufio.NewReader(conn), r)).StatusCode, http.StatusOK)
		})
	}
	fill(digest)
	figures := map[string][]float64{}
	for round := range rounds {
		key := fmt.Sprint(round)
		var write, unsigned, signed, read, get float64
		inTurn(round, func() {
			write = seconds(func() {
				f := must(os.Create(writer.Join(bucket, key+".mount")))
				fill(f)
				cluster.Must(b, f.Close())
			})
		}, func() {
			unsigned = put(key)
		}, func() {
			signed = put(key+".signed", fmt.Sprintf("X-Amz-Content-Sha256: %x", digest.Sum(nil)))
		})
		inTurn(round, func() {
			read = seconds(func() { drain(must(os.Open(reader.Join(bucket, key+".mount")))) })
		}, func() {
			get = seconds(func() { drain(must(plain.Do(s.signed("GET /data/"+key, nil, 0))).Body) })
		})
		for name, value := range map[string]float64{
			"write-MiB/s": size >> 20 / write, "PUT/write": write / unsigned, "signedPUT/write": write / signed, "read-MiB/s": size >> 20 / read, "GET/read": read / get,
		} {
			figures[name] = append(figures[name], value)
		}
		for _, suffix := range []string{"", ".mount", ".signed"} {
			s.delete(key + suffix)
		}
		must(client.EmptyTrash(b.Context()))
		cluster.Eventually(b, "the chunks to be deleted", func() bool { return c.Status().Chunks.Total < 4 })
	}
	for name, values := range figures {
		b.ReportMetric(median(values), name)
	}
}

// startMinIO runs one on one directory, which keeps one copy.
func startMinIO(b *testing.B) *site {
	cluster.NeedProgram(b, "minio", "minio-server")
	port := must(net.Listen("tcp", "127.0.0.1:0"))
	cluster.Must(b, port.Close())
	secrets := keys.Credentials{AccessKey: "benchmark", SecretKey: fmt.Sprint(rand.Uint64(), "-secret")}
	cmd := exec.Command("minio", "server", "--address", port.Addr().String(), b.TempDir())
	cmd.Env = []string{"HOME=" + b.TempDir(), "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_ROOT_USER=" + secrets.AccessKey, "MINIO_ROOT_PASSWORD=" + secrets.SecretKey}
	cluster.Must(b, cmd.Start())
	b.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	s := site{t: b, daemon: &cluster.Process{Address: port.Addr().String()}}.with(secrets)
	cluster.Eventually(b, "MinIO to serve", func() bool { return strings.HasPrefix(s.call("PUT /data", ""), "200") })
	return s
}

// BenchmarkSmall puts, gets and deletes objects of 4 KiB in one directory, on s3d and on MinIO in turn.
func BenchmarkSmall(b *testing.B) {
	const rounds = 3
	sites := []*site{startSite(b, cluster.Start(b, cluster.Options{}), "/", ""), startMinIO(b)}
	text, client := string(cluster.Bytes(1, 4<<10)), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	for _, callers := range []int{1, 16} {
		objects := 250 + 50*callers
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			rate := func(s *site, method, body string) float64 {
				var calling errgroup.Group
				calling.SetLimit(callers)
				return float64(objects) / seconds(func() {
					for i := range objects {
						calling.Go(func() error {
							reply, err := client.Do(s.signed(fmt.Sprint(method, " /data/dir/", i), strings.NewReader(body), int64(len(body))))
							if err != nil || reply.StatusCode >= 300 {
								return fmt.Errorf("%s: %v, %w", method, reply, err)
							}
							return errors.Join(failure(io.Copy(io.Discard, reply.Body)), reply.Body.Close())
						})
					}
					cluster.Must(b, calling.Wait())
				})
			}
			figures := map[string][]float64{}
			for range rounds {
				for _, step := range [][2]string{{"PUT", text}, {"GET", ""}, {"DELETE", ""}} {
					own, peer := rate(sites[0], step[0], step[1]), rate(sites[1], step[0], step[1])
					figures[step[0]+"/s"], figures[step[0]+"/MinIO"] = append(figures[step[0]+"/s"], own), append(figures[step[0]+"/MinIO"], own/peer)
				}
			}
			for name, values := range figures {
				b.ReportMetric(median(values), name)
			}
		})
	}
}

// BenchmarkPage lists pages of 1,000 keys from a directory of a million: at places that no client has cached,
// and at one whose objects were put through S3, so that their ETags are looked up too.
func BenchmarkPage(b *testing.B) {
	const names, pages, middle = 1_000_000, 21, 500_000
	c := cluster.Start(b, cluster.Options{Masters: 1, Chunkservers: 1})
	s, maker := startSite(b, c, "/", ""), c.ClientWith(fs.Config{Writeback: true})
	key := func(i int) string { return fmt.Sprintf("dir/part-%07d.csv", i) }
	cluster.Must(b, maker.Mkdir(b.Context(), "data/dir", 0o755))
	for i := range names {
		cluster.Must(b, must(maker.OpenFile(b.Context(), "data/"+key(i), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)).Close())
	}
	cluster.Must(b, maker.Close())
	var putting errgroup.Group
	putting.SetLimit(16)
	for i := range 1001 {
		putting.Go(func() error { return failure(s.tryPut(key(middle+i), "x")) })
	}
	cluster.Must(b, putting.Wait())
	for name, step := range map[string]int{"mounted": 20_011, "put": 0} {
		var times []float64
		for page := range pages {
			var reply string
			request := "GET /data?list-type=2&encoding-type=url&delimiter=%2F&prefix=dir%2F&start-after=" + url.QueryEscape(key(middle+step*(page+1)))
			times = append(times, 1000*seconds(func() { reply = s.call(request, "") }))
			equal(b, "the number of keys", strings.Count(reply, "<Key>"), 1000)
		}
		b.ReportMetric(median(times), name+"-ms")
		b.ReportMetric(slices.Max(times), name+"-worst-ms")
	}
}
