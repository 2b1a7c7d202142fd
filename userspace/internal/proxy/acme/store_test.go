package acme

import (
	"bytes"
	"crypto/ecdsa"
	"encoding/base64"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

func namesIn(t *testing.T, folder string) (names string) {
	must.Succeed(t, fs.WalkDir(os.DirFS(folder), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names += entry.Name() + " "
		}
		return err
	}))
	return names
}

const everyFile = "ledger.json account.key app.test.crt app.test.json app.test.key schedule "

func TestFolderThatCertmagicWroteOpensWhole(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		accountKey, accountPEM, err := newKey()
		must.Succeed(t, err)
		key, keyPEM, err := newKey()
		must.Succeed(t, err)
		ca.script.life = 12 * time.Hour
		issuer := strings.TrimSuffix(strings.TrimPrefix(ca.base, "https://"), ":14000") + "-14000-directory"
		stored := files{
			"accounts/" + issuer + "/ops_plus_tls@app.test/account.key": accountPEM,
			"certificates/" + issuer + "/app.test/app.test.crt":         ca.sign(77, host, key.Public()),
			"certificates/" + issuer + "/app.test/app.test.key":         keyPEM,
			"certificates/" + issuer + "/app.test/app.test.json":        []byte(`{"sans": ["app.test"], "issuer_data": {"url": "https://ca.test/1"}}`),
			"locks/issue_cert_app.test.lock":                            []byte("{}"),
		}
		must.Succeed(t, replaceFiles(ca.folders.Home, stored))
		ca.start(host)
		if ca.serial(host) != 77 {
			t.Fatal("the stored certificate is not served at once")
		}
		time.Sleep(5 * time.Hour)
		ca.wantCount("order", 0)
		ca.wantCount("account", 0)
		for name, want := range stored {
			if got, _ := readFile(ca.folders.Home, name); !bytes.Equal(got, want) {
				t.Errorf("%s has changed", name)
			}
		}
		time.Sleep(2 * time.Hour)
		ca.wantMinutes("account", 360)
		point, err := accountKey.Public().(*ecdsa.PublicKey).Bytes()
		must.Succeed(t, err)
		wantText(t, ca.callsTo("account")[0].details, base64.RawURLEncoding.EncodeToString(point[1:33]))
	})
}

func TestFolderThatCannotBeWrittenCostsNoOrderAndIsWrittenWhenItCan(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		home := ca.folders.Home
		must.Succeed(t, os.Remove(home))
		must.Succeed(t, os.WriteFile(home, nil, 0o600)) // which stops root too
		for range 3 {
			ca.start(host)
			time.Sleep(time.Hour)
			wantText(t, ca.warnings(), "acme_storage", "the-folder")
		}
		must.Succeed(t, os.Remove(home))
		must.Succeed(t, os.Mkdir(home, 0o700))
		time.Sleep(mendInterval + time.Second)
		ca.wantCount("order", 1)
		if got, spare := namesIn(t, home), namesIn(t, ca.folders.Spare); got != everyFile || spare != "" || ca.warnings() != "" {
			t.Errorf("the folder holds %q and the spare %q, with the warnings %s", got, spare, ca.warnings())
		}
	})
}

func TestEmptiedFolderIsFilledFromMemory(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.start(host)
		time.Sleep(time.Minute)
		ca.start(host)
		time.Sleep(time.Second)
		must.Succeed(t, os.RemoveAll(filepath.Join(ca.folders.Home, accountsFolder)))
		must.Succeed(t, os.RemoveAll(filepath.Join(ca.folders.Home, certificatesFolder)))
		time.Sleep(mendInterval + time.Second)
		if got := namesIn(t, ca.folders.Home); got != everyFile {
			t.Errorf("the folder holds %q", got)
		}
		ca.wantCount("order", 1)
	})
}

func TestWithNoFolderAtAllMemoryServes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.folders = Folders{Name: "the-folder", Problem: "it is gone"}
		ca.start(host)
		time.Sleep(time.Hour)
		ca.manager.Keep(nil)
		ca.manager.Keep([]Subject{ca.subject(host)})
		time.Sleep(time.Hour)
		ca.wantCount("order", 1)
		wantText(t, ca.warnings(), "it is gone")
	})
}

func TestDamagedFilesAreReplaced(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.start(host)
		time.Sleep(time.Minute)
		ca.stop()
		must.Succeed(t, filepath.WalkDir(ca.folders.Home, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				err = os.Truncate(name, 10)
			}
			return err
		}))
		ca.start(host)
		time.Sleep(time.Second)
		ca.wantMinutes("certificate", 0, 1)
		wantText(t, namesIn(t, ca.folders.Home), "account.key account.key.old")
	})
}

func TestNextEngineWaitsForTheLastOneAndTakesItsCertificate(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.start(host)
		time.Sleep(time.Millisecond)
		next := New(ca.folders, slog.New(slog.DiscardHandler))
		defer next.Close()
		next.transport = func(Issuer) http.RoundTripper { return ca }
		next.Keep([]Subject{ca.subject(host)})
		time.Sleep(time.Second)
		ca.stop()
		time.Sleep(time.Second)
		if next.Certificate(ca.subject(host)) == nil {
			t.Error("the next engine has no certificate")
		}
		ca.wantCount("order", 1)
	})
}

func TestLastIssuersCertificateServesAfterARestartUntilTheNewOneComes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, last *scriptedIssuer) {
		last.start(host)
		time.Sleep(time.Minute)
		last.stop()
		ca := newScriptedIssuer(t)
		ca.folders, ca.script.unreachable = last.folders, true
		ca.start(host)
		if ca.serial(host) == 0 {
			t.Error("nothing is served")
		}
		time.Sleep(time.Second)
		ca.set(func(s *script) { s.unreachable = false })
		time.Sleep(time.Minute)
		ca.wantCount("certificate", 1)
	})
}
