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
)

const (
	rpcAddressForms = "HOST:PORT, unix:PATH, rpc://HOST:PORT, rpc+tls://HOST:PORT or rpc+unix://PATH"
	maxPEMFile      = 4 << 20
)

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
	address, secure := strings.CutPrefix(text, "rpc+tls://")
	if !secure {
		address = strings.TrimPrefix(text, "rpc://")
	}
	host, port, err := net.SplitHostPort(address)
	if _, badPort := parsePort(port); err != nil || badPort != nil || strings.Contains(host, "/") {
		return rpcTarget{}, fmt.Errorf("%q is not %s", text, rpcAddressForms)
	}
	target := rpcTarget{typed: text, network: "tcp", address: address}
	if secure {
		target.tls = &tls.Config{ServerName: host}
	}
	return target, nil
}

// use connects and runs work, both within the timeout.
func (t rpcTarget) use(ctx context.Context, work func(context.Context, *rpc.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if t.tls != nil {
		dial = (&tls.Dialer{Config: t.tls}).DialContext
	}
	conn, err := dial(ctx, t.network, t.address)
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
