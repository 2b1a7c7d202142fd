package upstream

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

func unstarted(settings *tls.Config) *httptest.Server {
	origin := httptest.NewUnstartedServer(http.HandlerFunc(tellVersion))
	origin.TLS = settings
	return origin
}

// verifying returns a farm whose only authority is the certificate of origin.
func verifying(t *testing.T, upstream config.Upstream, origin *httptest.Server) *farm {
	f := newFarm(t, of())
	upstream.Servers[0].ServerName, upstream.TLS = "example.com", config.UpstreamTLS{CA: config.File{Path: "ca"}, FollowsHost: upstream.TLS.FollowsHost}
	secrets := config.Secrets{"ca": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: origin.Certificate().Raw})}
	groups, set, err := f.pools.Build(map[string]config.Upstream{"app": upstream}, secrets)
	if err != nil {
		t.Fatal(err)
	}
	f.pools.Activate(set)
	f.group = groups["app"]
	return f
}

func TestOnlyAnUnverifiedServerMayHaveOldSuites(t *testing.T) {
	for suite, want := range map[uint16]struct{ unverified, verified bool }{
		tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256: {true, true},
		tls.TLS_RSA_WITH_AES_128_GCM_SHA256:       {true, false},
		tls.TLS_RSA_WITH_AES_256_CBC_SHA:          {true, false},
		tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256: {true, false},
		tls.TLS_RSA_WITH_3DES_EDE_CBC_SHA:         {},
		tls.TLS_RSA_WITH_RC4_128_SHA:              {},
	} {
		origin := unstarted(&tls.Config{MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{suite}})
		upstream := serveTLS(t, origin)
		reaches := func(f *farm) bool {
			reply, err := f.group.RoundTrip(post("/"), Call{})
			return err == nil && f.finish(reply) != ""
		}
		if reaches(newFarm(t, upstream)) != want.unverified || reaches(verifying(t, upstream, origin)) != want.verified {
			t.Errorf("%s: want %+v", tls.CipherSuiteName(suite), want)
		}
	}
}

func TestANegativeSerialNumberIsNoFaultAndNoExcuse(t *testing.T) {
	model := unstarted(nil)
	serveTLS(t, model)
	pair := model.TLS.Certificates[0]
	der := bytes.Clone(pair.Certificate[0])
	const version3 = "\xa0\x03\x02\x01\x02" // the serial number's tag and length follow it
	der[bytes.Index(der, []byte(version3))+len(version3)+2] = 0x80
	if parsed, err := x509.ParseCertificate(der); err != nil || parsed.SerialNumber.Sign() >= 0 {
		t.Fatalf("want a negative serial number, got the error %v", err)
	}
	upstream := serveTLS(t, unstarted(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: pair.PrivateKey}}}))
	newFarm(t, upstream).ask(1)
	_ = verifying(t, upstream, model).fail(post("/"))
}

func TestAServerThatRefusesOurALPNIsOfferedNone(t *testing.T) {
	if got := newFarm(t, serveTLS(t, unstarted(nil), "acme-tls/1")).ask(1); got != "HTTP/1.1" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyAnUnverifiedServerMayEndAReplyWithoutCloseNotify(t *testing.T) {
	origin := httptest.NewUnstartedServer(nil)
	origin.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := w.(http.Hijacker).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nwhole")
			conn.(*tls.Conn).NetConn().Close()
		}
	})
	upstream := serveTLS(t, origin)
	if got := newFarm(t, upstream).ask(1); got != "whole" {
		t.Errorf("got %q", got)
	}
	reply := verifying(t, upstream, origin).begin(Call{})
	defer reply.Close()
	if _, err := io.ReadAll(reply); err == nil {
		t.Error("a verified server's reply was cut unnoticed")
	}
}
