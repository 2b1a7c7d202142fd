package control

import (
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

var upgraded = report.UpgradeResult{From: "v1.0.0", To: "v1.1.0", Warnings: []report.Warning{{Code: "c", Message: "m"}}}

func (f fake) BeginUpgrade() error                          { return f.err }
func (f fake) UpgradeResult() (report.UpgradeResult, error) { return upgraded, f.err }

// Commands and daemons of different releases exchange these texts. Never edit them.
func TestUpgradeCallsAreFrozen(t *testing.T) {
	invalid := config.Errors{{Position: config.Position{File: "c.yaml", Line: 2}, Message: "wrong"}}
	for _, c := range []struct {
		path, answer string
		err          error
	}{
		{"/v1/upgrade", `{}`, nil},
		{"/v1/upgrade", `{"error":"broken"}`, errors.New("broken")},
		{"/v1/upgrade", `{"error":"c.yaml:2: wrong","problems":[{"Position":{"File":"c.yaml","Line":2},"Message":"wrong"}]}`, invalid},
		{"/v1/upgrade-result", `{"reply":{"from":"v1.0.0","to":"v1.1.0","warnings":[{"code":"c","message":"m"}]}}`, nil},
		{"/v1/upgrade-result", `{"error":"broken"}`, errors.New("broken")},
	} {
		body, err := serve(t, t.TempDir(), fake{err: c.err}).post(c.path, strings.NewReader(`{}`))
		if err != nil {
			t.Fatal(err)
		}
		answer, err := io.ReadAll(body)
		body.Close()
		if err != nil || string(answer) != c.answer+"\n" {
			t.Errorf("%s was answered with %s, %v, want %s", c.path, answer, err, c.answer)
		}

		runDir := t.TempDir()
		listener, err := bind(runDir)
		if err != nil {
			t.Fatal(err)
		}
		old := http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if request, _ := io.ReadAll(r.Body); r.Method != http.MethodPost || r.URL.Path != c.path || string(request) != `{}` {
				t.Errorf("the command sent %s %s %s", r.Method, r.URL, request)
			}
			_, _ = io.WriteString(w, c.answer)
		})}
		go old.Serve(listener) //nolint:errcheck // it ends with Close
		result := upgraded
		if client := NewClient(t.Context(), runDir); c.path == "/v1/upgrade" {
			err = client.BeginUpgrade()
		} else {
			result, err = client.UpgradeResult()
		}
		old.Close()
		if !reflect.DeepEqual(err, c.err) || err == nil && !reflect.DeepEqual(result, upgraded) {
			t.Errorf("%s was read as %+v, %v", c.answer, result, err)
		}
	}
}
