package acme

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"github.com/cutwater/cutwater/internal/must"
)

var issuers atomic.Int64 // acmez remembers each directory by its URL

// A scriptedIssuer speaks ACME with no socket, so that tests can run through days of a fake clock.
type scriptedIssuer struct {
	t       *testing.T
	base    string
	folders Folders
	key     crypto.Signer
	started time.Time
	manager *Manager

	mu       sync.Mutex
	script   script
	calls    []call
	accounts map[string]string // a public key, to its account
	orders   []*scriptedOrder
}

type script struct {
	unreachable bool
	life        time.Duration
	// refuse returns true if it has answered a call. validate returns the type of a challenge's problem, or "pending".
	refuse   func(w http.ResponseWriter, c call) bool
	validate func(kind string) string
	window   func(issued time.Time) (start, end time.Time, retryAfter string)
}

// A call is one request. Its step is the first element of its path.
type call struct {
	at                  time.Duration
	step, host, details string
}

type scriptedOrder struct {
	host, status, problem string
	issued                time.Time
	chain                 []byte
}

// inFakeTime runs a test against a new issuer, whose manager does not run yet.
func inFakeTime(t *testing.T, test func(t *testing.T, ca *scriptedIssuer)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newScriptedIssuer(t)) })
}

func newScriptedIssuer(t *testing.T) *scriptedIssuer {
	key, _, err := newKey()
	must.Succeed(t, err)
	ca := &scriptedIssuer{
		t: t, base: fmt.Sprintf("https://ca%d.test:14000", issuers.Add(1)), key: key, started: time.Now(), accounts: map[string]string{},
		folders: Folders{Home: t.TempDir(), Spare: t.TempDir(), Name: "the-folder"},
	}
	t.Cleanup(ca.stop)
	return ca
}

func (ca *scriptedIssuer) subject(host string) Subject {
	return Subject{host, Issuer{Directory: ca.base + "/directory", Email: "ops+tls@app.test"}}
}

// start replaces the manager, as a new engine does.
func (ca *scriptedIssuer) start(hosts ...string) {
	ca.stop()
	ca.manager = New(ca.folders, slog.New(slog.DiscardHandler))
	ca.manager.transport = func(Issuer) http.RoundTripper { return ca }
	var subjects []Subject
	for _, host := range hosts {
		subjects = append(subjects, ca.subject(host))
	}
	ca.manager.Keep(subjects)
}

func (ca *scriptedIssuer) stop() {
	if ca.manager != nil {
		ca.manager.Close()
	}
}

func (ca *scriptedIssuer) set(edit func(*script)) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	edit(&ca.script)
}

func (ca *scriptedIssuer) callsTo(step string) []call {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(ca.calls), func(c call) bool { return step != "" && c.step != step })
}

// wantMinutes checks in which minutes since the start a step was taken.
func (ca *scriptedIssuer) wantMinutes(step string, want ...int) {
	ca.t.Helper()
	var got []int
	for _, c := range ca.callsTo(step) {
		got = append(got, int(c.at/time.Minute))
	}
	if !slices.Equal(got, want) {
		ca.t.Fatalf("%s was called in the minutes %v, want %v", step, got, want)
	}
}

func (ca *scriptedIssuer) wantCount(step string, want int) {
	ca.t.Helper()
	if got := len(ca.callsTo(step)); got != want {
		ca.t.Fatalf("%q was called %d times, want %d", step, got, want)
	}
}

// serial is that of the certificate that a host serves, or zero.
func (ca *scriptedIssuer) serial(host string) int64 {
	if served := ca.manager.Certificate(ca.subject(host)); served != nil {
		return served.Leaf.SerialNumber.Int64()
	}
	return 0
}

func (ca *scriptedIssuer) warnings() string {
	_, warnings := ca.manager.Report()
	if len(warnings) == 0 {
		return ""
	}
	return fmt.Sprint(warnings)
}

func (ca *scriptedIssuer) RoundTrip(r *http.Request) (*http.Response, error) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if ca.script.unreachable {
		return nil, &net.OpError{Op: "dial", Err: errors.New("network is unreachable")}
	}
	w := httptest.NewRecorder()
	w.Header().Set("Replay-Nonce", "nonce")
	w.Header().Set("Content-Type", "application/json")
	ca.serve(w, readSigned(r))
	return w.Result(), nil
}

type signedRequest struct {
	path        []string
	JWK         json.RawMessage
	KID, CSR    string
	Replaces    string
	Identifiers []acme.Identifier
}

func readSigned(r *http.Request) (signed signedRequest) {
	signed.path = strings.Split(r.URL.Path[1:]+"//", "/")
	var body struct{ Protected, Payload string }
	if r.Body != nil && json.NewDecoder(r.Body).Decode(&body) == nil {
		for _, part := range []string{body.Protected, body.Payload} {
			decoded, _ := base64.RawURLEncoding.DecodeString(part)
			_ = json.Unmarshal(decoded, &signed) // a payload may be empty
		}
	}
	return signed
}

func problem(w http.ResponseWriter, status int, kind, retryAfter, detail string) bool {
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Retry-After", retryAfter)
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(acme.Problem{Type: acme.ProblemTypeNamespace + kind, Detail: detail}) == nil
}

func (ca *scriptedIssuer) serve(w http.ResponseWriter, r signedRequest) {
	c, order := call{at: time.Since(ca.started), step: r.path[0], details: r.path[2] + r.Replaces + string(r.JWK)}, new(scriptedOrder)
	id, _ := strconv.Atoi(r.path[1])
	if _, serial, is := strings.Cut(r.path[1], "."); is {
		decoded, _ := base64.RawURLEncoding.DecodeString(serial)
		id = int(new(big.Int).SetBytes(decoded).Int64())
	}
	if id > 0 && id <= len(ca.orders) {
		order = ca.orders[id-1]
	}
	if c.host = order.host; c.step == "order" {
		c.host = r.Identifiers[0].Value
	}
	ca.calls = append(ca.calls, c)
	if ca.script.refuse != nil && ca.script.refuse(w, c) {
		return
	}
	link := func(step string) string { return fmt.Sprintf("%s/%s/%d", ca.base, step, id) }
	var answer any
	switch c.step {
	case "directory":
		directory := acme.Directory{NewNonce: link("nonce"), NewAccount: link("account"), NewOrder: link("order")}
		if ca.script.window != nil {
			directory.RenewalInfo = ca.base + "/hint"
		}
		answer = directory
	case "account":
		ca.accounts[string(r.JWK)] = cmp.Or(ca.accounts[string(r.JWK)], rand.Text())
		w.Header().Set("Location", ca.accounts[string(r.JWK)])
		answer = acme.Account{Status: acme.StatusValid}
	case "order":
		if !strings.Contains(fmt.Sprint(ca.accounts), r.KID) {
			problem(w, http.StatusBadRequest, "accountDoesNotExist", "", "no such account")
			return
		}
		ca.orders = append(ca.orders, &scriptedOrder{host: c.host, status: acme.StatusPending})
		id = len(ca.orders)
		answer = acme.Order{Status: acme.StatusPending, Authorizations: []string{link("authorization")}, Finalize: link("finalize")}
	case "authorization":
		authorization := acme.Authorization{Status: order.status, Identifier: acme.Identifier{Type: "dns", Value: order.host}}
		for _, kind := range []string{acme.ChallengeTypeTLSALPN01, acme.ChallengeTypeHTTP01} {
			authorization.Challenges = append(authorization.Challenges, acme.Challenge{Type: kind, Token: strconv.Itoa(id), URL: link("challenge") + "/" + kind})
		}
		if order.status == acme.StatusInvalid {
			authorization.Challenges[0].Error = &acme.Problem{Type: acme.ProblemTypeNamespace + order.problem, Status: http.StatusBadRequest}
		}
		answer = authorization
	case "challenge":
		if ca.script.validate != nil {
			order.problem = ca.script.validate(c.details)
		}
		order.status = cmp.Or(map[string]string{"": acme.StatusValid, "pending": acme.StatusPending}[order.problem], acme.StatusInvalid)
	case "finalize":
		encoded, _ := base64.RawURLEncoding.DecodeString(r.CSR)
		request, _ := x509.ParseCertificateRequest(encoded)
		order.issued, order.chain = time.Now(), ca.sign(int64(id), order.host, request.PublicKey)
		answer = acme.Order{Status: acme.StatusValid, Certificate: link("certificate")}
	case "certificate":
		w.Header().Set("Content-Type", "application/pem-certificate-chain")
		_, _ = w.Write(order.chain)
		return
	case "hint":
		start, end, retryAfter := ca.script.window(order.issued)
		w.Header().Set("Retry-After", retryAfter)
		answer = map[string]any{"suggestedWindow": map[string]time.Time{"start": start, "end": end}}
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func (ca *scriptedIssuer) sign(serial int64, host string, key crypto.PublicKey) []byte {
	template := &x509.Certificate{
		SerialNumber: big.NewInt(serial), DNSNames: []string{host}, AuthorityKeyId: []byte("authority"),
		NotBefore: time.Now(), NotAfter: time.Now().Add(cmp.Or(ca.script.life, 90*day)),
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key, ca.key)
	if err != nil {
		ca.t.Error(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
}
