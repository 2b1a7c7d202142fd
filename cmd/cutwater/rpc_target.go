package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/protocols/rpc"
	"github.com/cutwater/cutwater/rdma"
)

const (
	rpcAddressForms = "HOST:PORT, unix:PATH, rpc://HOST:PORT, rpc+tls://HOST:PORT, rpc+unix://PATH, rpc+rdma://HOST:PORT or rpc+tls+rdma://HOST:PORT"
	maxPEMFile      = 4 << 20
)

var rpcNetworks = map[string]string{"rpc": "tcp", "rpc+tls": "tcp", "rdma": "rdma", "rpc+rdma": "rdma", "rpc+tls+rdma": "rdma"}

// An rpcTarget is a server, and how to reach it.
type rpcTarget struct {
	typed            string
	network, address string
	tls              *tls.Config // nil if plain
	timeout          time.Duration
}

// parseRPCAddress takes a listener's address or an upstream's URL, as the configuration spells them.
func parseRPCAddress(text string) (rpcTarget, error) {
	for _, prefix := range []string{"rpc+unix://", "unix://", "unix:"} {
		if path, found := strings.CutPrefix(text, prefix); found && path != "" {
			return rpcTarget{typed: text, network: "unix", address: path}, nil
		}
	}
	scheme, address, found := strings.Cut(text, "://")
	if !found {
		scheme, address = "rpc", text
	}
	network := rpcNetworks[scheme]
	host, port, err := net.SplitHostPort(address)
	if _, badPort := parsePort(port); network == "" || err != nil || badPort != nil || strings.Contains(host, "/") {
		return rpcTarget{}, fmt.Errorf("%q is not %s", text, rpcAddressForms)
	}
	target := rpcTarget{typed: text, network: network, address: address}
	if strings.HasPrefix(scheme, "rpc+tls") {
		target.tls = &tls.Config{ServerName: host}
	}
	return target, nil
}

// use connects and runs work, both within the timeout.
func (t rpcTarget) use(ctx context.Context, work func(context.Context, *rpc.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	conn, err := t.dial(ctx)
	if lingering, ok := conn.(*rdma.Conn); ok {
		defer awaitDelivery(ctx, lingering)
	}
	if err == nil && t.tls != nil {
		conn, err = handshake(ctx, conn, t.tls)
	}
	if err != nil {
		return fmt.Errorf("connect to %s: %w", t.typed, err)
	}
	client := rpc.NewClient(conn, rpc.Limits{MaxMessage: rpcwire.MaxPayload})
	defer client.Close()
	if err := work(ctx, client); err != nil {
		return fmt.Errorf("%s: %w", t.typed, err)
	}
	return nil
}

func (t rpcTarget) dial(ctx context.Context) (net.Conn, error) {
	if t.network == "rdma" {
		return rdma.Dial(ctx, t.address)
	}
	return new(net.Dialer).DialContext(ctx, t.network, t.address)
}

// awaitDelivery keeps the process until a closed connection's last bytes have left.
func awaitDelivery(ctx context.Context, conn *rdma.Conn) {
	select {
	case <-conn.Released():
	case <-ctx.Done():
	}
}

func handshake(ctx context.Context, conn net.Conn, settings *tls.Config) (net.Conn, error) {
	secure := tls.Client(conn, settings)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secure, nil
}

func rpcTLSFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "ca", Usage: "with rpc+tls: trust the authorities in `FILE`", DefaultText: "the system's"},
		&cli.StringFlag{Name: "server-name", Usage: "with rpc+tls: expect a certificate for `NAME`", DefaultText: "HOST"},
		&cli.StringFlag{Name: "cert", Usage: "with rpc+tls: show the client certificate in `FILE`"},
		&cli.StringFlag{Name: "key", Usage: "with rpc+tls: the `FILE` of that certificate's key"},
	}
}

func applyRPCTLSFlags(c *cli.Context, settings *tls.Config) (err error) {
	switch {
	case !slices.ContainsFunc(rpcTLSFlags(), func(flag cli.Flag) bool { return c.IsSet(flag.Names()[0]) }):
		return nil
	case settings == nil:
		return misuse(c, "the TLS flags need an address that starts with rpc+tls://")
	case c.IsSet("cert") != c.IsSet("key"):
		return misuse(c, "give both --cert and --key")
	}
	settings.ServerName = cmp.Or(c.String("server-name"), settings.ServerName)
	if settings.RootCAs, err = parseFlag(c, "ca", readAuthorities); err != nil {
		return err
	}
	key, err := parseFlag(c, "key", readPEM)
	if err != nil {
		return err
	}
	settings.Certificates, err = parseFlag(c, "cert", func(path string) ([]tls.Certificate, error) {
		chain, err := readPEM(path)
		if err != nil {
			return nil, err
		}
		certificate, err := tls.X509KeyPair(chain, key)
		return []tls.Certificate{certificate}, err
	})
	return err
}

func readAuthorities(path string) (*x509.CertPool, error) {
	text, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return authorities, nil
}

func readPEM(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxPEMFile+1))
	if len(text) > maxPEMFile {
		return nil, fmt.Errorf("%s is over %d bytes", path, maxPEMFile)
	}
	return text, err
}
