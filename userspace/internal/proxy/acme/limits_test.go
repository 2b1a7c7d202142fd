package acme

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

const host = "app.test"

func failingWith(kind string) func(*script) {
	return func(s *script) { s.validate = func(string) string { return kind } }
}

func manyHosts(count int) (hosts []string) {
	for i := range count {
		hosts = append(hosts, fmt.Sprintf("host%d.app.test", i))
	}
	return hosts
}

func wantText(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in %q", part, text)
		}
	}
}

func TestFailedValidationsBackOffAsLetsEncryptAdvisesThroughRestarts(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.set(failingWith("connection"))
		for range 180 {
			ca.start(host)
			time.Sleep(9*time.Minute + 7*time.Second)
		}
		ca.wantMinutes("challenge", 0, 0, 1, 11, 111, 111, 1551, 1551)
		ca.wantCount("account", 1)
		next := ca.started.Add(2991 * time.Minute).Local().Format("2006-01-02T15:04")
		wantText(t, ca.warnings(), "acme_failed", next, "http-01", "tls-alpn-01", "connection")
	})
}

func TestMissingDNSRecordCostsOneValidationAnAttempt(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.set(failingWith("dns"))
		ca.start(host)
		time.Sleep(3 * time.Hour)
		ca.wantMinutes("challenge", 0, 1, 11, 111)
	})
}

func TestChallengeThatWorksIsTriedFirstNextTime(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.script.life = 4 * time.Hour
		ca.script.validate = func(kind string) string { return map[string]string{"http-01": "connection"}[kind] }
		ca.start(host)
		time.Sleep(time.Hour)
		ca.start(host)
		time.Sleep(2 * time.Hour)
		ca.wantMinutes("challenge", 0, 0, 120)
		ca.wantCount("certificate", 2)
	})
}

func TestValidationsThatAreCutShortStayWithinFiveAnHour(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.set(failingWith("pending"))
		for range 4 * 70 {
			ca.start(host)
			time.Sleep(15 * time.Second)
			synctest.Wait() // for an attempt that is due at this very moment
		}
		ca.wantMinutes("challenge", 0, 0, 0, 0, 1, 65, 65, 65, 65, 66)
		wantText(t, ca.warnings(), "acme_waiting", "cut short")
	})
}

func TestCrashDuringAValidationCountsAsAFailure(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.set(failingWith("pending"))
		for range 4 * 30 {
			ca.start(host)
			time.Sleep(15 * time.Second)
			synctest.Wait()
			left := t.TempDir() // what a killed engine leaves
			must.Succeed(t, os.CopyFS(left, os.DirFS(ca.folders.Home)))
			ca.folders.Home = left
		}
		ca.wantMinutes("challenge", 0, 1, 11)
	})
}

func TestIssuerThatWasNeverReachedIsTriedAgainSoon(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.script.unreachable = true
		ca.start(host)
		time.Sleep(20 * time.Second)
		wantText(t, ca.warnings(), "network is unreachable")
		ca.set(func(s *script) { s.unreachable = false })
		time.Sleep(20 * time.Second)
		if ca.serial(host) == 0 || ca.warnings() != "" {
			t.Errorf("want a certificate and no warning, got %s", ca.warnings())
		}
	})
}

func TestBackoffLeavesTriesBeforeACertificateEnds(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.script.life = day
		ca.start(host)
		time.Sleep(time.Hour)
		ca.set(failingWith("dns"))
		time.Sleep(23 * time.Hour)
		ca.wantMinutes("challenge", 0, 720, 721, 731, 831, 1135, 1287, 1387)
	})
}

func TestIssuersOwnFaultIsNeverWaitedOutForADay(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.script.refuse = func(w http.ResponseWriter, c call) bool {
			return c.step == "order" && c.at < 3*time.Hour && problem(w, http.StatusInternalServerError, "serverInternal", "", "oops")
		}
		ca.start(host)
		time.Sleep(4 * time.Hour)
		ca.wantMinutes("certificate", 211)
	})
}

func TestRetryAfterHoldsTheHostsThatTheLimitCovers(t *testing.T) {
	for name, c := range map[string]struct {
		step, detail       string
		status             int
		sibling, unrelated int // the minutes of their certificates
	}{
		"orders":      {"order", "too many new orders (300) from this account in the last 3h0m0s", 429, 300, 300},
		"accounts":    {"account", "too many new registrations (10) from this IP address", 429, 300, 300},
		"unknown":     {"directory", "", 429, 300, 300},
		"busy":        {"finalize", "Service busy; retry later.", 503, 300, 300},
		"domain":      {"order", `too many certificates (50) already issued for "app.test" in the last 168h0m0s`, 429, 300, 2},
		"duplicates":  {"order", "too many certificates (5) already issued for this exact set of identifiers", 429, 2, 2},
		"validations": {"order", `too many failed authorizations (5) for "www.app.test" in the last 1h0m0s`, 429, 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
				refusals := 0
				ca.script.refuse = func(w http.ResponseWriter, asked call) bool {
					if asked.step != c.step || asked.at > time.Minute {
						return false
					}
					refusals++
					return problem(w, c.status, "rateLimited", "18000", c.detail)
				}
				ca.start("www.app.test")
				time.Sleep(2 * time.Minute)
				ca.start("www.app.test", "api.app.test", "other.test")
				time.Sleep(time.Minute)
				wantText(t, ca.warnings(), fmt.Sprint(c.status), c.detail)
				time.Sleep(5 * time.Hour)
				got := map[string]int{}
				for _, issued := range ca.callsTo("certificate") {
					got[issued.host] = int(issued.at / time.Minute)
				}
				if refusals != 1 || got["www.app.test"] != 300 || got["api.app.test"] != c.sibling || got["other.test"] != c.unrelated {
					t.Errorf("after %d refusals, certificates came in the minutes %v", refusals, got)
				}
			})
		})
	}
}

func TestShortRetryAfterIsTakenAtItsWordOnlyAFewTimes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.script.refuse = func(w http.ResponseWriter, c call) bool {
			return c.step == "order" && problem(w, http.StatusServiceUnavailable, "rateLimited", "2", "busy")
		}
		ca.start(host)
		time.Sleep(2 * time.Hour)
		ca.wantMinutes("order", 0, 0, 0, 0, 100)
	})
}

func TestManyHostsShareOneAccountAndKeepToTheRateOfNewOrders(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.folders = Folders{} // a disk would take seconds
		ca.start(manyHosts(305)...)
		time.Sleep(30 * time.Second)
		ca.wantCount("order", 300)
		wantText(t, ca.warnings(), "acme_waiting", "every 36 seconds")
		time.Sleep(time.Minute)
		ca.wantCount("order", 302)
		time.Sleep(2 * time.Minute)
		ca.wantCount("certificate", 305)
		ca.wantCount("account", 1)
	})
}

func TestManyAddressesKeepToTheRateOfNewAccounts(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.start()
		var subjects []Subject
		for _, host := range manyHosts(12) {
			subjects = append(subjects, Subject{host, Issuer{Directory: ca.base + "/directory", Email: "ops@" + host}})
		}
		ca.manager.Keep(subjects)
		time.Sleep(time.Hour)
		ca.wantMinutes("account", 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 18, 36)
	})
}

func TestRefusedAccountIsNotAskedForByEachHost(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.script.refuse = func(w http.ResponseWriter, c call) bool {
			return c.step == "account" && problem(w, http.StatusBadRequest, "invalidContact", "", "forbidden domain")
		}
		ca.start(manyHosts(20)...)
		time.Sleep(time.Hour)
		ca.wantMinutes("account", 0, 1, 11)
		if count := strings.Count(ca.warnings(), "forbidden domain"); count != 20 {
			t.Errorf("%d hosts show the cause, want all", count)
		}
	})
}

func TestForgottenAccountIsOpenedAgainOnce(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.script.life = 2 * time.Hour
		ca.start(manyHosts(6)...)
		time.Sleep(time.Minute)
		ca.set(func(*script) { clear(ca.accounts) })
		time.Sleep(time.Hour)
		ca.wantMinutes("account", 0, 60)
		ca.wantCount("certificate", 12)
	})
}

func TestRenewOrdersWhateverWaitIsRunningAndLengthensNone(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.set(failingWith("dns"))
		ca.start(host, "other.test")
		time.Sleep(20 * time.Minute)
		failed, err := ca.manager.Renew(t.Context(), "App.Test.")
		must.Succeed(t, err)
		if len(failed) != 1 || !strings.Contains(failed[0].Error, "dns") || failed[0].NextAttempt.Sub(ca.started).Round(time.Minute) != 111*time.Minute {
			t.Fatalf("got %+v", failed)
		}
		ca.set(failingWith(""))
		for range 2 { // the second time, none is due
			renewed, err := ca.manager.Renew(t.Context(), "")
			if err != nil || len(renewed) != 2 || renewed[0].Error+renewed[1].Error != "" || renewed[0].Expires == nil || ca.warnings() != "" {
				t.Fatalf("got %+v, %v", renewed, err)
			}
		}
		ca.wantCount("certificate", 4)
		if _, err := ca.manager.Renew(t.Context(), "unknown.test"); err == nil {
			t.Error("an unknown host was renewed")
		}
	})
}

func TestRenewTakesOnlyTheValidationThatTheHourHasLeft(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.set(failingWith("connection"))
		ca.start(host)
		time.Sleep(20 * time.Minute)
		_, err := ca.manager.Renew(t.Context(), host)
		must.Succeed(t, err)
		ca.wantMinutes("challenge", 0, 0, 1, 11, 20)
	})
}

func TestRenewingAllOverridesAnOldHoldAndStopsAtANewOne(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.script.refuse = func(w http.ResponseWriter, c call) bool {
			return c.step == "order" && problem(w, http.StatusTooManyRequests, "rateLimited", "3600", "too many new orders")
		}
		ca.start(manyHosts(20)...)
		time.Sleep(time.Minute)
		before := len(ca.callsTo("order"))
		refused, err := ca.manager.Renew(t.Context(), "")
		must.Succeed(t, err)
		if placed := len(ca.callsTo("order")) - before; placed < 1 || placed > ordersAtOnce || before > ordersAtOnce {
			t.Errorf("%d orders were placed, and then %d", before, placed)
		}
		for _, one := range refused {
			wantText(t, one.Error, "too many new orders")
		}
		ca.set(func(s *script) { s.refuse = nil })
		time.Sleep(time.Second)
		_, err = ca.manager.Renew(t.Context(), "host0.app.test")
		must.Succeed(t, err)
		time.Sleep(2 * time.Minute) // its success has ended the others' hold
		ca.wantCount("certificate", 20)
	})
}
