package lab

import (
	"net/netip"
	"time"
)

// The interfaces of a Row.
const (
	Eth      = "eth0"  // the client's and the server's
	ToClient = "left"  // the router's
	ToServer = "right" // the router's
)

// The addresses of a Row.
var (
	Client4        = netip.MustParseAddr("192.0.2.2")
	Client6        = netip.MustParseAddr("2001:db8:1::2")
	ClientGateway4 = netip.MustParseAddr("192.0.2.1")
	ClientGateway6 = netip.MustParseAddr("2001:db8:1::1")
	ServerGateway4 = netip.MustParseAddr("198.51.100.1")
	ServerGateway6 = netip.MustParseAddr("2001:db8:2::1")
	Server4        = netip.MustParseAddr("198.51.100.2")
	Server6        = netip.MustParseAddr("2001:db8:2::2")
)

// A Row is three hosts. The router knows only its two networks.
//
//	Client eth0 ── left Router right ── eth0 Server
type Row struct {
	Lab
	Client, Router, Server *Host
}

// NewRow builds a row. A round trip above zero puts a delay line between client and router.
func NewRow(roundTrip time.Duration) (*Row, error) {
	r := new(Row)
	if err := r.build(roundTrip); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Row) build(roundTrip time.Duration) (err error) {
	if r.Client, err = r.NewHost("client"); err != nil {
		return err
	}
	if r.Router, err = r.NewHost("router"); err != nil {
		return err
	}
	if r.Server, err = r.NewHost("server"); err != nil {
		return err
	}
	if err := r.Router.Forward(); err != nil {
		return err
	}
	// Without this a link that goes down loses its IPv6 addresses.
	if err := r.Router.Sysctl("net/ipv6/conf/all/keep_addr_on_down", "1"); err != nil {
		return err
	}
	client, router := dualStack(r.Client, Eth, Client4, Client6), dualStack(r.Router, ToClient, ClientGateway4, ClientGateway6)
	if roundTrip > 0 {
		err = ConnectDelayed(client, router, roundTrip/2)
	} else {
		err = Connect(client, router)
	}
	if err != nil {
		return err
	}
	if err := r.Client.RouteVia(ClientGateway4, ClientGateway6); err != nil {
		return err
	}
	return r.ConnectServer()
}

// ConnectServer makes the link between router and server. Call it to bring that link back after deleting it.
func (r *Row) ConnectServer() error {
	err := Connect(dualStack(r.Router, ToServer, ServerGateway4, ServerGateway6), dualStack(r.Server, Eth, Server4, Server6))
	if err != nil {
		return err
	}
	return r.Server.RouteVia(ServerGateway4, ServerGateway6)
}

func dualStack(h *Host, dev string, v4, v6 netip.Addr) End {
	return End{h, dev, []string{v4.String() + "/24", v6.String() + "/64"}}
}

// TCP describes a transfer from client to server over IPv4.
func (r *Row) TCP() TCP {
	return TCP{From: r.Client, To: r.Server, Address: Server4}
}
