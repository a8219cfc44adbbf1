package webhdfs

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

func newCounter(metrics promauto.Factory) *prometheus.CounterVec {
	return metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "gfs_gateway_requests_total",
		Help: `WebHDFS requests answered, by operation, and by "ok", the exception's name, or "unauthenticated".`,
	}, []string{"op", "result"})
}

// count takes no label from the request's own text, since anybody may read them.
func (r *request) count(result string) {
	name := strings.ToUpper(r.text("op"))
	if _, known := operations[name]; !known {
		name = "other"
	}
	r.handler.answered.WithLabelValues(name, result).Inc()
}
