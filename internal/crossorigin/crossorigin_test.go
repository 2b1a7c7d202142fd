package crossorigin

import "testing"

func TestTheVerdictNamesItsGround(t *testing.T) {
	listed, open := []string{"https://app.test", "any.test:8443"}, []string{"*", "https://app.test"}
	for _, c := range []struct {
		origin  string
		allowed []string
		want    Verdict
	}{
		{"https://OWN.test", nil, Own},
		{"https://own.test:8443", nil, Refused},
		{"own.test", nil, Refused},
		{"null", listed, Refused},
		{"", listed, Refused},
		{"https://APP.test", listed, Listed},
		{"http://app.test", listed, Refused},
		{"x://https://app.test", listed, Refused},
		{"http://any.test:8443", listed, Listed},
		{"https://app.test", open, Listed},
		{"https://own.test", open, Any},
		{"*", open, Any},
		{"https://*", open, Any},
	} {
		if got := Judge(c.origin, []byte("own.test"), c.allowed); got != c.want {
			t.Errorf("got %d for %+v", got, c)
		}
	}
}
