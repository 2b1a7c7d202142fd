package websocket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	cryptotls "crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/protocols/tls"
)

// dialTimeout bounds Dial when its context has no deadline.
const dialTimeout = 30 * time.Second

var defaultPorts = map[string]string{"ws": "80", "wss": "443"}

// A StatusError is the status of a server that answered Dial with anything but a switch.
type StatusError int

func (e StatusError) Error() string {
	return fmt.Sprintf("websocket: the server answered with status %d", int(e))
}

// Dial connects to a ws or wss URL, and follows no redirect. The context bounds connecting and the
// handshake only; without a deadline they get 30 seconds.
func Dial(ctx context.Context, address string, options Options) (*Conn, error) {
	target, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("websocket: %w", err)
	}
	if defaultPorts[target.Scheme] == "" || target.Hostname() == "" || target.User != nil {
		return nil, errors.New("websocket: the URL must be ws://host/path or wss://host/path")
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, dialTimeout)
		defer cancel()
	}
	transport, err := connect(ctx, target, &options)
	if err != nil {
		return nil, fmt.Errorf("websocket: %w", err)
	}
	client := http1.NewClientConn(transport)
	conn, err := handshake(ctx, client, target, &options)
	if err != nil {
		client.Close()
	}
	return conn, err
}

func connect(ctx context.Context, target *url.URL, options *Options) (net.Conn, error) {
	dial := options.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), defaultPorts[target.Scheme])))
	if err != nil || target.Scheme == "ws" {
		return conn, err
	}
	config := cmp.Or(options.TLS, new(cryptotls.Config)).Clone()
	config.ServerName = cmp.Or(config.ServerName, target.Hostname())
	config.NextProtos = []string{"http/1.1"}
	return tls.Client(ctx, conn, config)
}

// handshake never closes the reply to a switch, since that would close the connection.
func handshake(ctx context.Context, client *http1.ClientConn, target *url.URL, options *Options) (*Conn, error) {
	r := newRequest(target, options)
	stop := context.AfterFunc(ctx, func() { r.Cancel(ctx.Err()) })
	reply, err := client.RoundTrip(r, message.CallOptions{})
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("websocket: %w", err)
	}
	if err := checkReply(reply.Head(), r, options.Subprotocols); err != nil {
		reply.Close()
		return nil, err
	}
	subprotocol := string(reply.Head().Header.Get(fieldSubprotocol))
	conn, err := reply.Takeover()
	if err != nil {
		return nil, fmt.Errorf("websocket: %w", err)
	}
	return newConn(conn, true, subprotocol, options), nil
}

func newRequest(target *url.URL, options *Options) *message.Request {
	r := &message.Request{
		Method: http.MethodGet, Target: []byte(target.RequestURI()), Upgrade: []byte(protocolName),
		Host: []byte(cmp.Or(options.Header.Get("Host"), target.Host)),
	}
	key := make([]byte, keySize)
	rand.Read(key)
	addFields(&r.Header, options.Header)
	r.Header.Delete("Host")
	r.Header.Set(fieldKey, base64.StdEncoding.EncodeToString(key))
	r.Header.Set(fieldVersion, version)
	if len(options.Subprotocols) > 0 {
		r.Header.Set(fieldSubprotocol, strings.Join(options.Subprotocols, ", "))
	}
	return r
}

func checkReply(head *message.Response, r *message.Request, offered []string) error {
	subprotocol := head.Header.Get(fieldSubprotocol)
	switch {
	case head.Status != http.StatusSwitchingProtocols:
		return StatusError(head.Status)
	case !bytes.EqualFold(head.Upgrade, []byte(protocolName)):
		return errors.New("websocket: the server switched to another protocol")
	case string(head.Header.Get(fieldAccept)) != acceptValue(r.Header.Get(fieldKey)):
		return errors.New("websocket: the server's Sec-WebSocket-Accept is wrong")
	case len(head.Header.Get(fieldExtensions)) > 0:
		return errors.New("websocket: the server chose an extension that was not offered")
	case len(subprotocol) > 0 && !slices.Contains(offered, string(subprotocol)):
		return errors.New("websocket: the server chose a subprotocol that was not offered")
	}
	return nil
}
