package acme

import (
	"bytes"
	"crypto/x509"
	"math/big"
	"net/http"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var someDay = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestRetryAfterReadsSecondsAndDatesByTheIssuersClock(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.Int64Range(0, 1e9).Draw(t, "seconds")
		theirs := someDay.Add(time.Duration(rapid.IntRange(-1e6, 1e6).Draw(t, "skew")) * time.Second)
		wait := time.Duration(seconds) * time.Second
		for _, field := range []string{strconv.FormatInt(seconds, 10), theirs.Add(wait).Format(http.TimeFormat)} {
			if got := retryAfter(field, theirs.Format(http.TimeFormat), someDay); got != min(wait, longestWait) {
				t.Fatalf("%q is read as %v", field, got)
			}
		}
	})
}

func TestNoHourHoldsMoreThanFiveFailedValidationsNorADayMoreThanOneInTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s schedule
		var failed []time.Time
		now := someDay
		for range 60 {
			now = later(now, s.allowedAt()).Add(time.Duration(rapid.IntRange(0, 600).Draw(t, "delay")) * time.Second)
			before := s
			s.fail(now, nil, day, "")
			s.beginValidation(now)
			if failed = append(failed, now); s.affordsOtherChallenge(now, false) {
				if s.Failures > thoroughAttempts {
					t.Fatal("a name that keeps failing would be paused")
				}
				s.beginValidation(now)
				failed = append(failed, now)
			}
			if rapid.IntRange(0, 2).Draw(t, "ending") == 0 { // by a stop
				s.Failures, s.RetryAt = before.Failures, before.RetryAt
			}
			var err error
			if s, err = decodeRecord[schedule](encodeRecord(s)); err != nil {
				t.Fatal(err)
			}
		}
		for i := 5; i < len(failed); i++ {
			if failed[i].Sub(failed[i-5]) <= time.Hour {
				t.Fatalf("six within an hour: %v", failed[i-5:i+1])
			}
		}
	})
}

func TestRecordsOfVersionOneAreReadAndOthersAreNot(t *testing.T) {
	s, err := decodeRecord[schedule]([]byte(`{"version":1,"record":{"failures":2,"retry_at":"2030-01-01T00:00:00Z"}}`))
	if err != nil || s.Failures != 2 || !s.RetryAt.Equal(someDay) {
		t.Errorf("got %+v, %v", s, err)
	}
	if s, err = decodeRecord[schedule]([]byte(`{"version":2,"record":{"failures":2}}`)); err == nil || s.Failures != 0 {
		t.Errorf("got %+v, %v", s, err)
	}
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("3600", "")
	f.Add("99999999999999999999", "")
	f.Add("Tue, 01 Jan 2030 01:00:00 GMT", "Tue, 01 Jan 2030 00:00:00 GMT")
	f.Fuzz(func(t *testing.T, field, date string) {
		if wait := retryAfter(field, date, someDay); wait < 0 || wait > longestWait {
			t.Errorf("the wait is %v", wait)
		}
	})
}

func FuzzFileName(f *testing.F) {
	f.Add("./.")
	f.Add("ops+tls@app.test")
	f.Fuzz(func(t *testing.T, text string) {
		if name := fileName(text); name != "" && (!filepath.IsLocal(name) || filepath.Base(name) != name) {
			t.Errorf("%q leaves its folder", name)
		}
	})
}

func FuzzRecords(f *testing.F) {
	far := someDay.AddDate(50, 0, 0)
	f.Add(encodeRecord(schedule{Failures: -1, RetryAt: far, Validations: []time.Time{far, far, far, far, far}, Issued: far, Hint: hint{Serial: "1", RenewAt: far}}))
	f.Add(encodeRecord(entries{Holds: map[string]hold{everyRequest: {Until: far}}, OrdersFull: far}))
	leaf := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: someDay, NotAfter: someDay.Add(90 * day)}
	f.Fuzz(func(t *testing.T, content []byte) {
		s, _ := decodeRecord[schedule](content)
		s.bound(someDay)
		e, _ := decodeRecord[entries](content)
		e.bound(someDay)
		if later(later(s.allowedAt(), e.orderPace().Until), e.Holds[everyRequest].Until).After(someDay.Add(longestWait)) || !s.renewAt(leaf).Before(leaf.NotAfter) {
			t.Errorf("a wait has no end: %+v %+v", s, e)
		}
		if again, err := decodeRecord[schedule](encodeRecord(s)); err == nil && !bytes.Equal(encodeRecord(again), encodeRecord(s)) {
			t.Errorf("%+v was read back as %+v", s, again)
		}
	})
}
