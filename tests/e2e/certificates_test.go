package e2e_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// secured takes a listener's address and the value of its tls key.
const secured = `
  - address: "%s"
    tls: %s
    routes: [{respond: {status: 200, body: hello}}]
`

type certificateStatus struct {
	Names            []string
	Source, Location string
	Expires          *time.Time
	NextAttempt      time.Time `json:"next_attempt"`
	Error            string
}

func certificatesOf(appliance *rig.Appliance) []certificateStatus {
	return rig.Read[struct{ Certificates []certificateStatus }](appliance, "status").Certificates
}

// warningsCoded joins the messages of the warnings that have this code.
func warningsCoded(appliance *rig.Appliance, code string) (messages string) {
	for _, warning := range appliance.Status().Warnings {
		if warning.Code == code {
			messages += warning.Message + "\n"
		}
	}
	return messages
}

// greets reports whether a client with these settings gets the listener's page.
func greets(host rig.Host, address string, settings *tls.Config) bool {
	conn, err := host.Open(address, settings)
	if err != nil {
		return false
	}
	defer conn.Close()
	return check("hello")(conn.Get("/")) == nil
}

func overwrite(t *testing.T, path, with string) {
	t.Helper()
	content, err := os.ReadFile(with)
	must.Succeed(t, err)
	must.Succeed(t, os.WriteFile(path, content, 0o644))
}

func TestCertificateSwappedByLinkIsServedWithoutRereadingTheConfiguration(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	first, live := rig.NewCertificate(t), filepath.Join(rig.TempDir(t), "live")
	must.Succeed(t, os.Symlink(filepath.Dir(first.CertFile), live))
	linked := rig.Certificate{CertFile: filepath.Join(live, "cert.pem"), KeyFile: filepath.Join(live, "cert.pem.key")}
	appliance := host.Cutwater("listeners:"+secured, address, linked.YAML())
	open := host.Connect(address, first.Client())
	appliance.Configure("not a configuration")

	for range 2 {
		next := rig.NewCertificate(t)
		must.Succeed(t, os.Symlink(filepath.Dir(next.CertFile), live+".new"))
		must.Succeed(t, os.Rename(live+".new", live))
		must.Eventually(t, "the new certificate", func() bool { return greets(host, address, next.Client()) })
	}
	wantBodyOn(t, open, "hello")

	shown := certificatesOf(appliance)
	if len(shown) != 1 || !slices.Equal(shown[0].Names, []string{rig.ServerName}) || shown[0].Source != "file" ||
		shown[0].Location != linked.CertFile || time.Until(*shown[0].Expires) < 360*24*time.Hour {
		t.Fatalf("status shows %+v", shown)
	}
	wantText(t, appliance.Do("status").Stdout, rig.ServerName, linked.CertFile, shown[0].Expires.Local().Format(time.DateOnly))
}

func TestHalfReplacedPairKeepsTheOldOneAndHoldsNoOtherBack(t *testing.T) {
	t.Parallel()
	host, stuckAddress, otherAddress := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	stuck, other, next := rig.NewCertificate(t), rig.NewCertificate(t), rig.NewCertificate(t)
	appliance := host.Cutwater("listeners:"+secured+secured, stuckAddress, stuck.YAML(), otherAddress, other.YAML())

	overwrite(t, stuck.CertFile, next.CertFile)
	must.Eventually(t, "a warning in status and the log", func() bool {
		return strings.Contains(warningsCoded(appliance, "file_rejected"), stuck.CertFile) &&
			strings.Contains(appliance.Daemon.Result().Stderr, "is not the private key")
	})
	overwrite(t, other.KeyFile, next.KeyFile)
	overwrite(t, other.CertFile, next.CertFile)
	must.Eventually(t, "the good pair", func() bool { return greets(host, otherAddress, next.Client()) })

	must.Succeed(t, os.Remove(stuck.KeyFile))
	must.Eventually(t, "a warning of the missing key", func() bool {
		return strings.Contains(warningsCoded(appliance, "file_rejected"), "cannot read "+stuck.KeyFile)
	})
	if !greets(host, stuckAddress, stuck.Client()) {
		t.Fatal("the old certificate is no longer served")
	}
	overwrite(t, stuck.KeyFile, next.KeyFile)
	must.Eventually(t, "the completed pair, and no warning", func() bool {
		return greets(host, stuckAddress, next.Client()) && warningsCoded(appliance, "file_rejected") == ""
	})
}

func TestClientCertificatesAreMandatoryAndFollowTheirAuthority(t *testing.T) {
	t.Parallel()
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		t.Run(tls.VersionName(version), func(t *testing.T) {
			t.Parallel()
			host, address := rig.Loopback(t), rig.FreeAddress()
			server, member, stranger := rig.NewCertificate(t), rig.NewCertificate(t), rig.NewCertificate(t)
			presenting := func(c rig.Certificate) *tls.Config {
				pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
				must.Succeed(t, err)
				settings := server.Client()
				settings.MaxVersion, settings.Certificates = version, []tls.Certificate{pair}
				settings.ClientSessionCache = tls.NewLRUClientSessionCache(1)
				return settings
			}
			asMember, asStranger, asNobody := presenting(member), presenting(stranger), presenting(member)
			asNobody.Certificates = nil
			host.Cutwater("listeners:"+secured, address,
				fmt.Sprintf("{certificates: [{cert: %s, key: %s}], client_ca: %s}", server.CertFile, server.KeyFile, member.CertFile))

			if !greets(host, address, asMember) || greets(host, address, asStranger) || greets(host, address, asNobody) {
				t.Fatal("want the authority's own client let in, and no other")
			}
			overwrite(t, member.CertFile, stranger.CertFile)
			must.Eventually(t, "the new authority", func() bool { return greets(host, address, asStranger) })
			if greets(host, address, asMember) {
				t.Error("a session ticket outlives its authority")
			}
		})
	}
}

func TestChangedErrorPageIsServed(t *testing.T) {
	t.Parallel()
	host, address, dir := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)
	host.Cutwater(`
listeners:
  - address: "%s"
    routes: [{proxy: "http://%s", errors: [%s]}]
`, address, rig.FreeAddress(), rig.WriteFile(t, dir, "down.html", "first"))
	rig.WriteFile(t, dir, "down.html", "second")
	must.Eventually(t, "the new page", func() bool {
		reply, _ := host.Get(address, "/")
		return reply.Body == "second"
	})
}

func TestSilentIssuerHoldsNothingUp(t *testing.T) {
	t.Parallel()
	host, plain, secure, listed := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress(), rig.NewCertificate(t)
	issuer := host.Listen(rig.FreeAddress()) // it accepts nothing
	appliance := host.Cutwater(`
listeners:
  - address: "%s"
    routes: [{respond: {status: 200, body: routed}}]
  - address: "%s"
    tls: {certificates: [{cert: %s, key: %s}], acme: {email: ops@app.test, directory: "https://%s/dir"}}
    routes: [{host: [app.test, new.test], respond: {status: 200, body: hello}}, {respond: {status: 200, body: hello}}]
`, plain, secure, listed.CertFile, listed.KeyFile, issuer.Addr())
	appliance.Do("reload")
	if !greets(host, secure, listed.Client()) {
		t.Error("the listed certificate is not served")
	}
	must.Succeed(t, check("routed")(host.Get(plain, "/.well-known/acme-challenge/not-ours")))
	if shown := certificatesOf(appliance); len(shown) != 2 || shown[1].Names[0] != "new.test" || shown[1].Source != "acme" || shown[1].Expires != nil {
		t.Errorf("want only the uncovered host left to ACME, got %+v", shown)
	}
	issuer.Close()
	must.Eventually(t, "a warning", func() bool { return strings.Contains(warningsCoded(appliance, "acme_failed"), "new.test") })
}
