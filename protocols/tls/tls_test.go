package tls

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/stream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func certificate(name string) tls.Certificate {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	return tls.Certificate{Certificate: [][]byte{must.Get(x509.CreateCertificate(rand.Reader, template, template, public, private))}, PrivateKey: private}
}

func pair(t *testing.T, version uint16) (client, server *Conn) {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	own, roots := certificate("a.test"), x509.NewCertPool()
	roots.AddCert(must.Get(x509.ParseCertificate(own.Certificate[0])))
	accepted := make(chan *Conn)
	go func() {
		accepted <- must.Get(Server(t.Context(), must.Get(listener.Accept()), &tls.Config{Certificates: []tls.Certificate{own}}))
	}()
	config := &tls.Config{RootCAs: roots, ServerName: "a.test", MaxVersion: version, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	client, server = must.Get(Client(t.Context(), must.Get(net.Dial("tcp", listener.Addr().String())), config)), <-accepted
	t.Cleanup(func() { client.Close(); server.Close() })
	return client, server
}

func TestOnlyCloseNotifyIsACleanEnd(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, want := range []error{nil, io.ErrUnexpectedEOF} {
			client, server := pair(t, version)
			must.Get(io.WriteString(client, "hi"))
			if want == nil {
				_ = client.CloseWrite()
			} else {
				_ = client.transport.CloseWrite()
			}
			if got, err := io.ReadAll(server); string(got) != "hi" || !errors.Is(err, want) {
				t.Errorf("%x: got %q, %v; want %v", version, got, err, want)
			}
			must.Get(io.WriteString(server, "bye"))
			server.Close()
			if got := must.Get(io.ReadAll(client)); string(got) != "bye" {
				t.Errorf("%x: the reply is %q", version, got)
			}
		}
	}
}

func TestOnlyTLS13OutlivesAHalfClose(t *testing.T) {
	modern, modernPeer := pair(t, tls.VersionTLS13)
	old, _ := pair(t, tls.VersionTLS12)
	_, _ = modern.CloseWrite(), old.CloseWrite()
	_ = old.SetReadDeadline(time.Now().Add(4 * closeTimeout))
	if err := old.WaitReadable(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("TLS 1.2: got %v", err)
	}
	must.Get(io.WriteString(modernPeer, "hi"))
	if err := modern.WaitReadable(); err != nil {
		t.Errorf("TLS 1.3: got %v", err)
	}
}

func TestReadableSeesDataButNotTickets(t *testing.T) {
	client, server := pair(t, tls.VersionTLS13)
	if err := client.transport.WaitReadable(); err != nil || client.Readable() {
		t.Fatalf("a ticket counts as input, or none came: %v", err)
	}
	must.Get(io.WriteString(server, "ab"))
	must.Get(client.Read(make([]byte, 1)))
	if !client.Readable() || must.Get(client.Read(make([]byte, 9))) != 1 || client.Readable() {
		t.Error("the rest of a record is not seen exactly once")
	}
}

func TestReadableSeesEachOfTheRecordsThatCameTogether(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		client, server := pair(t, version)
		socket := client.transport.Conn
		for _, count := range []int{1, 2, 3, 1} {
			held := &heldWrites{Conn: socket}
			client.transport.Conn = held
			for range count {
				must.Get(io.WriteString(client, "ab"))
			}
			client.transport.Conn = socket
			must.Get(socket.Write(held.written))
			for left := count - 1; left >= 0; left-- {
				if _, err := io.ReadAtLeast(server, make([]byte, 9), 2); err != nil || server.Readable() != (left > 0) {
					t.Fatalf("%x: Readable is wrong with %d of %d records left, or reading failed: %v", version, left, count, err)
				}
			}
		}
	}
}

type heldWrites struct {
	stream.Conn
	written []byte
}

func (h *heldWrites) Write(p []byte) (int, error) {
	h.written = append(h.written, p...)
	return len(p), nil
}

func TestAFailureIsFinal(t *testing.T) {
	client, server := pair(t, tls.VersionTLS13)
	_ = server.SetWriteDeadline(time.Unix(1, 0))
	_, _ = io.WriteString(server, "lost")
	_ = server.SetWriteDeadline(time.Time{})
	if _, err := io.WriteString(server, "more"); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the next write got %v", err)
	}
	server.Close()
	if _, err := io.ReadAll(client); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the peer got %v", err)
	}
}

func TestCertificatesAreChosenByName(t *testing.T) {
	all := NewCertificates([]tls.Certificate{certificate("first.test"), certificate("*.b.test"), certificate("a.b.test")})
	for name, want := range map[string]string{
		"A.b.test": "a.b.test", "c.b.test": "*.b.test", "d.c.b.test": "first.test", "b.test": "first.test", "": "first.test",
	} {
		if got := must.Get(all.GetCertificate(&tls.ClientHelloInfo{ServerName: name})).Leaf.DNSNames[0]; got != want {
			t.Errorf("%q: got %s, want %s", name, got, want)
		}
	}
}
