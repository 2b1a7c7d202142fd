package certfiles

import (
	"testing"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestExpiryIsWarnedOfInProportionToTheLifetime(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	for _, test := range []struct {
		lifetime, left time.Duration
		code           string
	}{
		{90 * day, 15 * day, ""},
		{90 * day, 13 * day, "certificate_expiring"},
		{6 * day, 2 * day, ""},
		{6 * day, day, "certificate_expiring"},
		{90 * day, -time.Second, "certificate_expired"},
	} {
		issued := report.Certificate{Starts: new(now.Add(test.left - test.lifetime)), Expires: new(now.Add(test.left))}
		var code string
		for _, warning := range ExpiryWarnings([]report.Certificate{{}, issued}, now) {
			code += warning.Code
		}
		if code != test.code {
			t.Errorf("%v left of %v: got %q, want %q", test.left, test.lifetime, code, test.code)
		}
	}
}
