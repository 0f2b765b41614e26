package budget

import (
	"context"
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/valkey-io/valkey-go"

	"sluice/internal/budgeturl"
)

const (
	// answerTimeout is under the silence after which renew.lua starts afresh.
	answerTimeout = 750 * time.Millisecond
	// redialPause spares a server that refuses, yet brings every member back while renew.lua still waits for them.
	redialPause = 400 * time.Millisecond
	bufferBytes = 32 << 10
)

//go:embed renew.lua
var renewScript string

var (
	errNoAnswer  = errors.New("the server does not answer")
	errOtherUnit = errors.New("some members count packets and others bytes; those that came first keep the budget")
)

// server is the connection to Valkey. It belongs to one goroutine.
type server struct {
	url          budgeturl.URL
	options      Options
	script, hash string
	timeout      time.Duration

	client    valkey.Client // nil without a connection
	dialling  chan dialled  // not nil while one is being made
	dialledAt time.Time
	fault     error    // why there is none
	cluster   []string // the nodes that the last connection knew of, if it was to a cluster
}

type dialled struct {
	client valkey.Client
	err    error
}

// answer is a lease, or why there is none.
type answer struct {
	lease
	err error
}

func newServer(url budgeturl.URL, options Options, script string) *server {
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	return &server{url: url, options: options, timeout: answerTimeout, script: script, hash: fmt.Sprintf("%x", sha1.Sum([]byte(script)))}
}

// exchange sends the requests together, and has an answer for each within the timeout.
func (s *server) exchange(requests []request) []answer {
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	answers := make([]answer, len(requests))
	if err := s.connect(ctx); err != nil {
		for i := range answers {
			answers[i].err = err
		}
		return answers
	}
	works := false
	for i, result := range s.run(ctx, requests) {
		switch numbers, err := result.AsIntSlice(); {
		case err != nil:
			answers[i].err = explain(err, s.url.User)
			s.fault = answers[i].err
		case len(numbers) == 4:
			answers[i].lease, works = lease{amount(numbers[0]), amount(numbers[1]), amount(numbers[2]), int(numbers[3])}, true
		default:
			answers[i].err, works = errOtherUnit, true
		}
	}
	if !works { // The name may now lead elsewhere, as after a failover.
		if s.cluster = nil; s.client.Mode() == valkey.ClientModeCluster {
			s.cluster = slices.Collect(maps.Keys(s.client.Nodes()))
		}
		go s.client.Close() // which waits for a server that hangs
		s.client = nil
	}
	return answers
}

// run calls the script by its hash, and sends its text where a server does not have it yet.
// The client's own ExecMulti would load it on every node of a cluster for every call.
func (s *server) run(ctx context.Context, requests []request) []valkey.ValkeyResult {
	var commands valkey.Commands
	for _, r := range requests {
		commands = append(commands, s.client.B().Evalsha().Sha1(s.hash).Numkeys(3).Key(r.keys()...).Arg(r.arguments()...).Build())
	}
	results := s.client.DoMulti(ctx, commands...)

	var again valkey.Commands
	var places []int
	for i, r := range requests {
		if refusal, ok := valkey.IsValkeyErr(results[i].Error()); ok && refusal.IsNoScript() {
			again, places = append(again, s.client.B().Eval().Script(s.script).Numkeys(3).Key(r.keys()...).Arg(r.arguments()...).Build()), append(places, i)
		}
	}
	for i, result := range s.client.DoMulti(ctx, again...) {
		results[places[i]] = result
	}
	return results
}

// keys have the budget's name in braces, which keeps them on one shard of a cluster.
func (r request) keys() []string {
	prefix := "sluice:{" + r.budget + "}:"
	return []string{prefix + "state", prefix + "expiry", prefix + "rates"}
}

func (r request) arguments() []string {
	unit := "bytes"
	if r.packets {
		unit = "packets"
	}
	text := func(a amount) string { return strconv.FormatInt(int64(a), 10) }
	return []string{r.id, unit, text(r.rate), text(r.demand), text(r.held)}
}

// connect returns nil once there is a client. A dial that outlasts ctx goes on, for a later call to take up.
func (s *server) connect(ctx context.Context) error {
	if s.client != nil {
		return nil
	}
	if s.dialling == nil {
		if time.Since(s.dialledAt) < redialPause {
			return s.fault
		}
		s.dialling, s.dialledAt = make(chan dialled, 1), time.Now()
		go func(done chan<- dialled, cluster []string) { done <- s.dial(cluster) }(s.dialling, s.cluster)
	}
	select {
	case d := <-s.dialling:
		s.client, s.fault, s.dialling = d.client, d.err, nil
		return d.err
	case <-ctx.Done():
		return errNoAnswer
	}
}

// dial falls back on the other nodes of a cluster, since the one that was named may be the one that has failed.
func (s *server) dial(cluster []string) dialled {
	option := valkey.ClientOption{
		InitAddress: []string{s.url.Address()}, Username: s.url.User, SelectDB: s.url.Database, ClientName: "sluice",
		DialCtxFn: s.dialNode, ConnWriteTimeout: s.timeout,
		ReadBufferEachConn: bufferBytes, WriteBufferEachConn: bufferBytes,
		PipelineMultiplex: -1, BlockingPipeline: -1, // one connection, however large the batch
		DisableCache: true, DisableRetry: true,
	}
	if s.url.TLS {
		if option.TLSConfig = s.options.TLS; option.TLSConfig == nil {
			option.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
		}
	}
	var err error
	if s.options.Password != nil {
		if option.Password, err = s.options.Password(); err != nil {
			return dialled{err: err}
		}
	}
	client, err := valkey.NewClient(option)
	if err == nil {
		return dialled{client: client}
	}
	if option.InitAddress = cluster; len(cluster) > 0 {
		if client, err := valkey.NewClient(option); err == nil {
			return dialled{client: client}
		}
	}
	return dialled{err: explain(err, option.Password, option.Username)}
}

// dialNode connects to one node by Options.Dial.
func (s *server) dialNode(ctx context.Context, address string, _ *net.Dialer, config *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	conn, err := s.options.Dial(ctx, "tcp", address)
	if err != nil || config == nil {
		return conn, err
	}
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName, _, _ = net.SplitHostPort(address) // it has just been dialled
	}
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

func (s *server) close() {
	if s.client != nil {
		go s.client.Close()
	}
	if s.dialling != nil {
		go func() {
			if d := <-s.dialling; d.client != nil {
				d.client.Close()
			}
		}()
	}
}

// explain puts a fault in words that hold no secret, and that stay the same for as long as it lasts.
func explain(err error, secrets ...string) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("the name %s does not resolve", lookup.Name)
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return errNoAnswer
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired { // its own words hold the time of day
		return fmt.Errorf("the server's certificate is not trusted: it, or its authority's, is valid only from %s to %s UTC",
			invalid.Cert.NotBefore.UTC().Format(time.DateTime), invalid.Cert.NotAfter.UTC().Format(time.DateTime))
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the server's certificate is not trusted: %w", certificate.Err)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return errors.New("the server closed the connection; it has stopped, or wants TLS or a client's certificate")
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		if operation.Op == "remote error" {
			return fmt.Errorf("the server refuses the TLS handshake: %w", operation.Err)
		}
		return fmt.Errorf("the server cannot be reached: %w", operation.Err)
	}
	// A server quotes the arguments of a command that it does not know.
	text, _, _ := strings.Cut(err.Error(), ", with args")
	switch {
	case strings.HasPrefix(text, "WRONGPASS"):
		return errors.New("the server refuses the password, or the user")
	case strings.HasPrefix(text, "NOAUTH"):
		return errors.New("the server wants a password")
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "...")
		}
	}
	return fmt.Errorf("the server fails: %.200q", text)
}
