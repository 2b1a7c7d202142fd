package acme

import (
	"crypto/tls"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newManager(t *testing.T) *Manager {
	m := New(Folders{Home: t.TempDir()}, slog.New(slog.DiscardHandler))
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
	first := (*m.keepers.Load())[subject.slot()]
	order, err := silent.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer order.Close()
	m.Keep([]Subject{subject})
	if (*m.keepers.Load())[subject.slot()] != first {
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
	if err := m.challenges.present(challenge); err != nil {
		t.Fatal(err)
	}
	if !taken("app.test", "acme-tls/1") || taken("other.test", "acme-tls/1") || taken("app.test", "acme-tls/1", "h2") || taken("app.test") {
		t.Error("want the issuer's hello taken over, and no other")
	}
	if m.challenges.withdraw(challenge); taken("app.test", "acme-tls/1") {
		t.Error("the challenge outlives its order")
	}
}
