package shapetest

import (
	"context"
	"errors"
	"net"
	"sync"
)

// Listener is a [net.Listener] whose connections are each a [Pipe] with links of its own.
type Listener struct {
	up, down Link

	mu      sync.Mutex
	backlog chan net.Conn // closed with the listener
	closed  bool
}

const maxBacklog = 4096

// Listen returns a listener that only its own DialContext reaches. Under testing/synctest, call it inside the bubble.
func Listen(up, down Link) (*Listener, error) {
	if _, _, err := Pipe(up, down); err != nil {
		return nil, err
	}
	return &Listener{up: up, down: down, backlog: make(chan net.Conn, maxBacklog)}, nil
}

// DialContext connects at once, whatever the network and address. It fits an http.Transport.
func (l *Listener) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server, err := Pipe(l.up, l.down)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || len(l.backlog) == maxBacklog {
		return nil, &net.OpError{Op: "dial", Net: serverAddress.Network(), Addr: serverAddress, Err: errors.New("connection refused")}
	}
	l.backlog <- server
	return client, nil
}

// Accept waits for the server's end of the next connection.
func (l *Listener) Accept() (net.Conn, error) {
	if server, open := <-l.backlog; open {
		return server, nil
	}
	return nil, net.ErrClosed
}

// Close also ends the connections that have not been accepted.
func (l *Listener) Close() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.closed = true
		close(l.backlog)
	}
	for server := range l.backlog {
		err = errors.Join(err, server.Close())
	}
	return err
}

// Addr returns an address that only stands for the listener.
func (l *Listener) Addr() net.Addr { return serverAddress }
