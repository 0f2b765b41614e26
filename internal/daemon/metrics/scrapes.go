package metrics

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// maxScrapes bounds those that are under way, since each holds a buffer.
const maxScrapes = 16

// scrapes makes room for a new scrape by ending the one that has gone longest without writing.
// Were the new one refused, a few clients that do not read would shut out all others.
type scrapes struct {
	mu     sync.Mutex
	active []*scrape // by their last write, oldest first
}

// scrape is the writer of one answer.
type scrape struct {
	response http.ResponseWriter
	all      *scrapes
}

func (s *scrapes) begin(response http.ResponseWriter) *scrape {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.active) == maxScrapes {
		_ = http.NewResponseController(s.active[0].response).SetWriteDeadline(time.Now()) // it fails only if that client has left
		s.active = slices.Delete(s.active, 0, 1)
	}
	added := &scrape{response, s}
	s.active = append(s.active, added)
	return added
}

func (s *scrapes) end(ended *scrape) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active = slices.DeleteFunc(s.active, func(other *scrape) bool { return other == ended })
}

func (s *scrape) Write(text []byte) (int, error) {
	s.all.mu.Lock()
	if i := slices.Index(s.all.active, s); i >= 0 {
		s.all.active = append(slices.Delete(s.all.active, i, i+1), s)
	}
	s.all.mu.Unlock()
	return s.response.Write(text)
}
