package e2e_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/rpc"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// An rpcShell runs the rpc command against one server.
type rpcShell struct {
	t      *testing.T
	server *rpc.Server
}

// newRPCShell's server echoes on method 10, fails on 11, and never answers 12.
func newRPCShell(t *testing.T) rpcShell {
	server := &rpc.Server{Limits: rpc.Limits{MaxMessage: 16 << 20}}
	t.Cleanup(func() { server.Close() })
	rpc.Method[rpc.Raw, rpc.Raw](10).Handle(server, func(_ context.Context, body rpc.Raw) (rpc.Raw, error) { return body, nil })
	rpc.Method[rpc.Raw, rpc.Raw](11).Handle(server, func(context.Context, rpc.Raw) (rpc.Raw, error) {
		return nil, &rpc.Error{Code: 77, Message: "out of \x1b[31mstock"}
	})
	rpc.Method[rpc.Raw, rpc.Raw](12).Handle(server, func(ctx context.Context, _ rpc.Raw) (rpc.Raw, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	return rpcShell{t, server}
}

func (s rpcShell) listen(network, address string, settings *tls.Config) string {
	listener, err := net.Listen(network, address)
	must.Succeed(s.t, err)
	if settings != nil {
		listener = tls.NewListener(listener, settings)
	}
	go func() { _ = s.server.Serve(listener) }() // until the test closes the server
	return listener.Addr().String()
}

// run wants this status, and for a failure these words on standard error alone. It returns standard output.
func (s rpcShell) run(status int, complaint, input string, arguments ...string) string {
	s.t.Helper()
	file := rig.WriteFile(s.t, rig.TempDir(s.t), "input", input)
	result := rig.Loopback(s.t).Run(slices.Concat([]string{"sh", "-c", `exec "$@" <"$0"`, file, rig.Binary, "rpc"}, arguments)...)
	if result.Status != status || !strings.Contains(result.Stderr, complaint) || status != 0 && result.Stdout != "" {
		s.t.Errorf("want status %d and %q; got %.500s", status, complaint, result)
	}
	return result.Stdout
}

func TestRPCCommandPingsAndCallsOverEveryTransport(t *testing.T) {
	s, certificate := newRPCShell(t), rig.NewCertificate(t)
	pair, err := tls.LoadX509KeyPair(certificate.CertFile, certificate.KeyFile)
	must.Succeed(t, err)
	plain, socket := s.listen("tcp", "127.0.0.1:0", nil), s.listen("unix", filepath.Join(rig.TempDir(t), "rpc.sock"), nil)
	secure := "rpc+tls://" + s.listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert})
	trusting := []string{secure, "--ca", certificate.CertFile, "--server-name", rig.ServerName}

	const body = "\x00\xff\x1b no newline"
	for _, target := range [][]string{
		{plain}, {"rpc://" + plain}, {"unix:" + socket}, {"rpc+unix://" + socket},
		slices.Concat(trusting, []string{"--cert", certificate.CertFile, "--key", certificate.KeyFile}),
	} {
		if got := s.run(0, "", "", slices.Concat([]string{"ping"}, target)...); !strings.HasPrefix(got, "pong from "+target[0]+" in ") {
			t.Errorf("ping printed %q", got)
		}
		if got := s.run(0, "", body, slices.Concat([]string{"call"}, target, []string{"10"})...); got != body {
			t.Errorf("%s answered %q", target[0], got)
		}
	}
	s.run(1, "certificate", "", "ping", secure, "--server-name", rig.ServerName)
	s.run(1, secure, "", slices.Concat([]string{"ping"}, trusting)...)

	var pong struct {
		Address string
		Seconds float64
	}
	if err := json.Unmarshal([]byte(s.run(0, "", "", "ping", plain, "--json")), &pong); err != nil || pong.Address != plain || pong.Seconds <= 0 {
		t.Errorf("got %+v, %v", pong, err)
	}
}

func TestRPCCommandCarriesTheLargestBodyAndOneWayRequests(t *testing.T) {
	s, notes := newRPCShell(t), make(chan string, 1)
	rpc.Method[string, bool](13).Handle(s.server, func(_ context.Context, note string) (bool, error) {
		notes <- note
		return true, nil
	})
	address, largest := s.listen("tcp", "127.0.0.1:0", nil), strings.Repeat("x", 16<<20-4)
	if got := s.run(0, "", largest, "call", address, "0xa"); got != largest {
		t.Errorf("%d bytes came back", len(got))
	}
	s.run(2, "standard input is over", largest+"x", "call", address, "10")

	printed := s.run(0, "", "\x04\x00\x00\x00note", "call", "--one-way", address, "013")
	select {
	case note := <-notes:
		if note != "note" || printed != "" {
			t.Errorf("the server got %q, and the command printed %q", note, printed)
		}
	case <-time.After(rig.Patience):
		t.Error("the request never arrived")
	}
}

func TestRPCCommandSaysWhatFailed(t *testing.T) {
	s := newRPCShell(t)
	address := s.listen("tcp", "127.0.0.1:0", nil)
	s.run(1, "rpc error 4: no such method", "", "call", address, "99")
	s.run(1, `rpc error 77: out of \x1b[31mstock`, "", "call", address, "11")
	s.run(1, "rpc error 1: timed out", "", "call", address, "12", "--timeout", "2s")
	s.run(1, "connect to unix:", "", "ping", "unix:"+filepath.Join(rig.TempDir(t), "absent"))

	notPEM := rig.WriteFile(t, rig.TempDir(t), "ca.pem", "text")
	for complaint, arguments := range map[string][]string{
		"needs ping or call":     {},
		"call needs METHOD":      {"call", address},
		"not a method's number":  {"call", address, "4294967296"},
		"is not HOST:PORT":       {"ping", "http://" + address},
		"more than zero":         {"ping", address, "--timeout", "0s"},
		"starts with rpc+tls://": {"ping", address, "--ca", notPEM},
		"holds no PEM":           {"ping", "rpc+tls://" + address, "--ca", notPEM},
		"both --cert and --key":  {"ping", "rpc+tls://" + address, "--cert", notPEM},
	} {
		s.run(2, complaint, "", arguments...)
	}
}
