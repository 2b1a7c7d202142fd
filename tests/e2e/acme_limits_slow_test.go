//go:build slow

package e2e_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

const ninetyDays = 90 * 24 * 60 * 60

func (p *pebble) wantLogged(t *testing.T, text string, want int) {
	t.Helper()
	if got := strings.Count(p.Result().Stdout, text); got != want {
		t.Fatalf("Pebble logged %q %d times, want %d", text, got, want)
	}
}

func TestSlowACMEHostThatIsNotReadyWaitsThroughCrashesUntilRenew(t *testing.T) {
	t.Parallel()
	issuer := startPebble(t, ninetyDays)
	appliance := issuer.host.Cutwater("listeners:"+certified, unvalidated, "{acme: "+issuer.yaml+"}")
	for range 3 {
		awaitWarningText(t, appliance, "acme_failed", "tls-alpn-01")
		killEngineAndAwaitTheNext(t, appliance)
		appliance.Daemon.Stop(syscall.SIGKILL)
		appliance.Start()
	}
	issuer.wantLogged(t, "set INVALID by completed challenge", 2)

	appliance.Configure("listeners:"+refusingAll+certified, unvalidated, "{acme: "+issuer.yaml+"}")
	appliance.Do("reload")
	wantText(t, appliance.Do("certificates", "renew", "app.test").Stdout, "app.test has a new certificate")
	first := issuer.served(unvalidated)
	renewed := rig.Read[struct{ Certificates []certificateStatus }](appliance, "certificates", "renew").Certificates
	if second := issuer.served(unvalidated); first == "" || second == "" || second == first {
		t.Errorf("the serial numbers are %q and %q", first, second)
	}
	if len(renewed) != 1 || renewed[0].Error != "" || (time.Until(renewed[0].NextAttempt)-60*24*time.Hour).Abs() > 25*time.Hour {
		t.Errorf("renew shows %+v", renewed)
	}
	issuer.wantLogged(t, "is a replacement of", 1)
	issuer.wantLogged(t, "accounts in memory", 1)
}

func TestSlowACMEFollowsAWindowThatHasMovedIntoThePast(t *testing.T) {
	t.Parallel()
	issuer := startPebble(t, ninetyDays)
	appliance := issuer.host.Cutwater("listeners:"+refusingAll+certified, validatedTLS, "{acme: "+issuer.yaml+"}")
	first := issuer.awaitOther(t, validatedTLS, "")
	appliance.Daemon.Stop(syscall.SIGTERM)

	folders, _ := filepath.Glob(filepath.Join(appliance.StateDir, "acme-v1/certificates/*/app.test"))
	chain, err := os.ReadFile(folders[0] + "/app.test.crt")
	must.Succeed(t, err)
	window, err := json.Marshal(map[string]string{
		"Certificate": string(chain),
		"ARIResponse": `{"suggestedWindow": {"start": "2020-01-01T00:00:00Z", "end": "2020-01-02T00:00:00Z"}, "explanationURL": "https://ca.test/incident"}`,
	})
	must.Succeed(t, err)
	_, err = rig.Whole(issuer.admin.Post("https://"+pebbleAdmin+"/set-renewal-info/", "application/json", strings.NewReader(string(window))))
	must.Succeed(t, err)
	must.Succeed(t, os.Remove(folders[0]+"/schedule")) // or it would ask again only in six hours

	appliance.Start()
	issuer.awaitOther(t, validatedTLS, first)
	issuer.wantLogged(t, "is a replacement of", 1)
	wantText(t, appliance.Daemon.Stop(syscall.SIGTERM).Stderr, "https://ca.test/incident")
}

func TestSlowACMEOnAReadOnlyDiskOrdersOnce(t *testing.T) {
	t.Parallel()
	issuer := startPebble(t, ninetyDays)
	appliance := issuer.host.Install()
	appliance.Configure("listeners:"+refusingAll+certified, validatedTLS, "{acme: "+issuer.yaml+"}")
	must.Succeed(t, os.MkdirAll(appliance.StateDir+"/acme-v1", 0o711))
	readOnly := issuer.host.Under("unshare", "--mount", "sh", "-c", `mount -o bind,ro "$0" "$0" && exec "$@"`, appliance.StateDir)
	for range 2 {
		appliance.Daemon = readOnly.Start(appliance.CommandLine("run", "-c", appliance.ConfigFile)...)
		appliance.Do("status", "--wait", "30s")
		issuer.awaitOther(t, validatedTLS, "")
		awaitWarningText(t, appliance, "acme_storage", "read-only file system")
		appliance.Do("upgrade")
		appliance.Daemon.Stop(syscall.SIGTERM)
	}
	appliance.Start()
	must.Eventually(t, "the certificate to be stored", func() bool {
		stored, _ := filepath.Glob(filepath.Join(appliance.StateDir, "acme-v1/certificates/*/app.test/app.test.key"))
		return len(stored) == 1
	})
	issuer.wantLogged(t, "Issued certificate", 1)
}
