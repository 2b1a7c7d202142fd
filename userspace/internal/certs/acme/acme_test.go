package acme

import (
	"bytes"
	"crypto/tls"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"
	"go.uber.org/goleak"
	"go.uber.org/zap"
)

func TestMain(m *testing.M) {
	// certmagic notices that a lock was released only at its next refresh, within five seconds.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/caddyserver/certmagic.keepLockfileFresh"))
}

func newManager(t *testing.T) *Manager {
	m := New(t.TempDir(), slog.New(slog.DiscardHandler))
	t.Cleanup(m.Close)
	return m
}

func TestKeepDisturbsNoOrderAndAbandonsThoseNoLongerWanted(t *testing.T) {
	silent, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	_ = silent.SetDeadline(time.Now().Add(time.Minute))
	m, subject := newManager(t), Subject{"app.test", Issuer{Directory: "https://" + silent.Addr().String()}}
	m.Keep([]Subject{subject, subject})
	first := (*m.keepers.Load())[subject]
	order, err := silent.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer order.Close()
	m.Keep([]Subject{subject})
	if (*m.keepers.Load())[subject] != first {
		t.Error("the order was started again")
	}
	m.Keep(nil)
	m.routines.Wait()
}

func TestOnlyAnIssuersHelloForAPendingChallengeIsTakenOver(t *testing.T) {
	m := newManager(t)
	challenge := acme.Challenge{Type: acme.ChallengeTypeTLSALPN01, Identifier: acme.Identifier{Type: "dns", Value: "app.test"}}
	taken := func(name string, protocols ...string) bool {
		settings, _ := m.AnswerHello(&tls.ClientHelloInfo{ServerName: name, SupportedProtos: protocols})
		return settings != nil
	}
	if err := m.challenges.Present(t.Context(), challenge); err != nil {
		t.Fatal(err)
	}
	if !taken("app.test", "acme-tls/1") || taken("other.test", "acme-tls/1") || taken("app.test", "acme-tls/1", "h2") || taken("app.test") {
		t.Error("want the issuer's hello taken over, and no other")
	}
	if err := m.challenges.CleanUp(t.Context(), challenge); err != nil || taken("app.test", "acme-tls/1") {
		t.Errorf("the challenge outlives its order: %v", err)
	}
}

func TestCertmagicLogsThroughSlog(t *testing.T) {
	var log bytes.Buffer
	logger := zap.New(slogCore{slog.New(slog.NewTextHandler(&log, nil))}).With(zap.String("host", "app.test"))
	logger.Info("a step")
	logger.Error("a failure", zap.Int("attempt", 2))
	if got := log.String(); strings.Contains(got, "step") || !strings.Contains(got, `level=WARN msg="a failure" host=app.test attempt=2`) {
		t.Errorf("logged %q", got)
	}
}
