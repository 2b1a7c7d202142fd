package acme

import (
	"net/http"
	"testing"
	"time"
)

func windowAfter(start, end time.Duration, retryAfter string) func(*script) {
	return func(s *script) {
		s.window = func(issued time.Time) (time.Time, time.Time, string) {
			return issued.Add(start), issued.Add(end), retryAfter
		}
	}
}

func TestRenewalFallsInTheWindowAndNamesItsPredecessor(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.set(windowAfter(10*time.Hour, 11*time.Hour, "14400"))
		ca.start(host)
		time.Sleep(time.Minute)
		planned, _ := ca.manager.Report()
		ca.start(host)
		time.Sleep(9 * time.Hour)
		ca.wantMinutes("hint", 0, 240, 480)
		time.Sleep(3 * time.Hour)
		orders := ca.callsTo("order")
		if len(orders) != 2 || orders[1].at < 10*time.Hour || orders[1].at > 11*time.Hour+time.Second ||
			!ca.started.Add(orders[1].at).Equal(*planned[0].NextAttempt) || orders[0].details != "" || orders[1].details != "YXV0aG9yaXR5.AQ" {
			t.Errorf("planned %v, and ordered %v", planned[0].NextAttempt, orders)
		}
	})
}

func TestWindowThatMovesIntoThePastRenewsAtOnceButNotInALoop(t *testing.T) {
	inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
		ca.set(windowAfter(59*day, 61*day, "3600"))
		ca.start(host)
		time.Sleep(90 * time.Minute)
		ca.set(windowAfter(-2*time.Hour, -time.Hour, "3600"))
		time.Sleep(12 * time.Hour)
		ca.wantMinutes("order", 0, 120, 121, 131, 231)
	})
}

func TestHintsRetryAfterIsBounded(t *testing.T) {
	for retryAfter, want := range map[string]int{"1": 1, "": 360, "soon": 360, "9999999": 1440} {
		t.Run(retryAfter, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
				ca.set(windowAfter(59*day, 61*day, retryAfter))
				ca.start(host)
				time.Sleep(time.Duration(want)*time.Minute + 30*time.Second)
				ca.wantMinutes("hint", 0, want)
			})
		})
	}
}

func TestUnusableWindowStillRenewsInTime(t *testing.T) {
	for name, c := range map[string]struct {
		start, end time.Duration
		minute     int
	}{"reversed": {2 * time.Hour, time.Hour, 180}, "after the end": {7 * time.Hour, 8 * time.Hour, 300}} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
				ca.script.life = 6 * time.Hour
				ca.set(windowAfter(c.start, c.end, "3600"))
				ca.start(host)
				time.Sleep(330 * time.Minute)
				ca.wantMinutes("order", 0, c.minute)
			})
		})
	}
}

func TestFailedHintsBackOffAndCostNoCertificate(t *testing.T) {
	for name, c := range map[string]struct {
		status     int
		retryAfter string
		minutes    []int
	}{
		"temporary": {500, "", []int{0, 1, 3, 7, 15, 375}},
		"lasting":   {404, "", []int{0, 360}},
		"limited":   {429, "9000", []int{0, 150, 300}},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
				ca.set(windowAfter(0, 0, ""))
				ca.script.refuse = func(w http.ResponseWriter, asked call) bool {
					return asked.step == "hint" && problem(w, c.status, "serverInternal", c.retryAfter, "no")
				}
				ca.start(host)
				time.Sleep(7 * time.Hour)
				ca.wantMinutes("hint", c.minutes...)
				if ca.serial(host) != 1 || ca.warnings() != "" {
					t.Errorf("want the first certificate and no warning, got %s", ca.warnings())
				}
			})
		})
	}
}

func TestRefusedPredecessorIsLeftOut(t *testing.T) {
	for kind, status := range map[string]int{"alreadyReplaced": 409, "unauthorized": 403, "malformed": 400} {
		t.Run(kind, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, ca *scriptedIssuer) {
				ca.set(windowAfter(time.Hour, time.Hour+5*time.Second, ""))
				ca.script.refuse = func(w http.ResponseWriter, c call) bool {
					return c.step == "order" && c.details != "" && problem(w, status, kind, "", "not that one")
				}
				ca.start(host)
				time.Sleep(90 * time.Minute)
				ca.wantMinutes("certificate", 0, 60)
				ca.wantCount("account", 1)
			})
		})
	}
}
