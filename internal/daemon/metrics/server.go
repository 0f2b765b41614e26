// Package metrics serves a daemon's status to Prometheus.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"sluice/internal/daemon/control"
)

const (
	clientTimeout  = 10 * time.Second
	maxHeaderBytes = 16 << 10
	maxScrapes     = 4 // at once: each holds a copy of every metric
)

// NewServer returns a server that answers /metrics with what status returns.
func NewServer(status func() control.Status) *http.Server {
	registry := prometheus.NewRegistry()
	registry.MustRegister(newCollector(status), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: "sluice"}))
	routes := http.NewServeMux()
	// A compressor would take more memory than the metrics do.
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, DisableCompression: true}))
	return &http.Server{Handler: routes, ReadTimeout: clientTimeout, WriteTimeout: clientTimeout, MaxHeaderBytes: maxHeaderBytes}
}
