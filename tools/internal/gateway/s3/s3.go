// Package s3 serves a cluster's files over S3. A bucket is a directory, and a key is a path in it.
//
// versitygw's front end checks signatures, decodes chunked bodies and speaks XML. This package picks
// the call (routes.go), admits its user (access.go), and is the backend that the front end then calls.
// It keeps no state, so any number of gateways may serve one cluster:
//
//   - An object is written to a file without a name, and published in one step (draft.go).
//   - Its ETag, headers and tags are extended attributes of the file (record.go).
//   - A multipart upload is a directory in its bucket, which listings hide (uploads.go).
//   - No symbolic link is followed or listed (place.go).
//
// A reply that fails half way is cut off, so that no client takes it for a whole one.
package s3

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	versity "github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3api/controllers"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/tools/internal/gateway"
)

// DefaultRegion is the one that clients sign for when they are given none.
const DefaultRegion = "us-east-1"

// Config says what a gateway serves.
type Config struct {
	Client  *fs.Client
	Root    string // The directory whose subdirectories are the buckets.
	Region  string
	Metrics promauto.Factory
}

type handler struct {
	Config
	app *fiber.App // It only lends out contexts.
	// Every request takes one of arrived. It takes one of admitted once its user is known.
	arrived, admitted *gateway.Slots
	answered          *prometheus.CounterVec
	seconds           *prometheus.HistogramVec
}

// New returns the handler of every path.
func New(config Config) http.Handler {
	return &handler{
		Config: config, app: fiber.New(),
		arrived: gateway.NewSlots("requests", gateway.MaxRequests), admitted: gateway.NewSlots("requests", gateway.MaxRequests),
		answered: config.Metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "gfs_s3_requests_total", Help: `S3 requests answered, by call, and by "ok" or the error's code.`,
		}, []string{"op", "result"}),
		seconds: config.Metrics.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gfs_s3_request_seconds", Help: "The time that S3 requests took, with their bodies, by call.", Buckets: measure.Latencies,
		}, []string{"op"}),
	}
}

// Signed reports whether a request bears an S3 signature, be it good or bad.
func Signed(in *http.Request) bool {
	return strings.HasPrefix(in.Header.Get("Authorization"), "AWS") || presigned(in.URL.Query())
}

// A request is one call. It is the front end's backend and its source of accounts, for that call alone.
type request struct {
	versity.BackendUnsupported
	handler *handler

	ctx    context.Context // The one that the front end passes never ends.
	in     *http.Request
	out    *gateway.Reply
	query  url.Values
	header http.Header // With those that a presigned URL has in its query.

	bucket, key string // Either may be empty.
	user        gateway.User
	root        *fs.Client // Acts as the user, within the exported directory.
	names       gateway.IDNames

	signer     string // The name that the access key claims.
	hasSlot    bool   // One of the signer's is taken.
	turnedAway error  // None was free.
}

func (h *handler) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	began := time.Now()
	r := &request{handler: h, ctx: in.Context(), in: in, out: &gateway.Reply{ResponseWriter: w, Idle: gateway.MaxIdle}, query: in.URL.Query()}
	r.bucket, r.key, _ = strings.Cut(strings.TrimPrefix(in.URL.Path, "/"), "/")
	r.header = r.hoistedHeader()
	gateway.NewUpload(r.out, in, gateway.RefusedIdle)
	defer func() {
		if r.hasSlot {
			h.admitted.Free(r.signer)
		}
	}()
	call, busy := r.route(), h.arrived.Take("")
	if busy == nil {
		defer h.arrived.Free("")
	}
	result := "ok"
	cutOff := r.exchange(func(c fiber.Ctx) (response *controllers.Response, err error) {
		if busy != nil {
			err = slowDown(busy)
		} else if err = r.admit(c, call); err == nil {
			response, err = call.serve(controllers.New(r, accounts{}, nil, nil, nil, false, true, "", 0), c)
		}
		if err == nil {
			return response, nil
		}
		refusal := r.refusal(err)
		result = refusal.BaseError().Code
		return &controllers.Response{}, refusal
	})
	if cutOff != nil {
		result = r.refusal(cutOff).BaseError().Code
	}
	h.answered.WithLabelValues(call.name, result).Inc()
	h.seconds.WithLabelValues(call.name).Observe(time.Since(began).Seconds())
	if cutOff != nil {
		panic(http.ErrAbortHandler)
	}
}
