package report

import "time"

// The sources of a certificate.
const (
	FromFile = "file"
	FromACME = "acme"
)

// Certificate is one that a listener or an upstream's client presents.
type Certificate struct {
	Names []string `json:"names"`
	// Source is FromFile or FromACME, and Location the file's path or the issuer's directory.
	Source   string `json:"source"`
	Location string `json:"location"`
	// Starts and Expires are null until ACME has issued the certificate.
	Starts  *time.Time `json:"starts"`
	Expires *time.Time `json:"expires"`
	// NextAttempt is when ACME next orders it, and Error why one that is due has not come.
	NextAttempt *time.Time `json:"next_attempt,omitempty"`
	Error       string     `json:"error,omitempty"`
}

// Certificates is the answer of `certificates`, and of `certificates renew`.
type Certificates struct {
	Certificates []Certificate `json:"certificates"`
}
