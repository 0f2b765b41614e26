package shapetest

import (
	"errors"
	"io"
	"net"
	"time"
)

// Link is one direction of a connection. Only the bytes that are written count, with no headers.
type Link struct {
	BitsPerSecond int64         // zero for no limit
	Delay         time.Duration // one way
}

// Pipe returns the two ends of a connection. What the client writes crosses up, and what
// the server writes crosses down: n bytes have all arrived after their time at the rate, plus the delay.
//
// As with TCP nothing is lost, Write blocks once a window of bytes is unread, and what was written before
// Close or CloseWrite still arrives. The window is the bytes in flight plus 20 ms at the rate, or plus
// 64 KiB if that is more; with no rate it is 4 MiB.
//
// Under testing/synctest, call it inside the bubble. It starts no goroutine.
func Pipe(up, down Link) (client, server net.Conn, err error) {
	upward, upErr := newStream(up)
	downward, downErr := newStream(down)
	if err := errors.Join(upErr, downErr); err != nil {
		return nil, nil, err
	}
	return &conn{downward, upward, clientAddress, serverAddress}, &conn{upward, downward, serverAddress, clientAddress}, nil
}

type address string

const clientAddress, serverAddress address = "192.0.2.1:49152", "192.0.2.2:80"

func (address) Network() string  { return "shapetest" }
func (a address) String() string { return string(a) }

type conn struct {
	in, out       *stream
	local, remote address
}

func (c *conn) Read(buffer []byte) (int, error) {
	n, err := c.in.read(buffer)
	return n, c.wrap("read", err)
}

func (c *conn) Write(data []byte) (int, error) {
	n, err := c.out.write(data)
	return n, c.wrap("write", err)
}

func (c *conn) wrap(operation string, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return &net.OpError{Op: operation, Net: c.local.Network(), Source: c.local, Addr: c.remote, Err: err}
}

func (c *conn) Close() error {
	c.in.change(func() { c.in.readerClosed = true })
	return c.CloseWrite()
}

func (c *conn) CloseWrite() error {
	c.out.change(func() { c.out.endAt = min(c.out.endAt, c.out.now()+c.out.Delay) })
	return nil
}

func (c *conn) SetReadDeadline(deadline time.Time) error {
	c.in.change(func() { c.in.readDeadline = deadline })
	return nil
}

func (c *conn) SetWriteDeadline(deadline time.Time) error {
	c.out.change(func() { c.out.writeDeadline = deadline })
	return nil
}

func (c *conn) SetDeadline(deadline time.Time) error {
	return errors.Join(c.SetReadDeadline(deadline), c.SetWriteDeadline(deadline))
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }
