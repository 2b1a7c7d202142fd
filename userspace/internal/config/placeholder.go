package config

// Template is a text with placeholders: the concatenation of its parts.
type Template []Part

// Part is a placeholder, or Text if Placeholder is Literal.
type Part struct {
	Placeholder Placeholder
	Text        string // of a placeholder, the name that it takes
	Captor      Captor // of a Group
}

// Captor says whose group a part is. The zero value stands for the "from" of the replacement that has the part.
type Captor struct {
	ID     uint64 // match.CaptorID of a path_regex
	Nested bool   // that is a nested route's, which may have matched a rewritten path
}

// Placeholder names a fact about a request.
type Placeholder uint8

// The placeholders.
const (
	Literal   Placeholder = iota
	Client                // the derived client's address
	Scheme                // http or https
	Host                  // without the port
	Port                  // the one connected to
	Path                  // as received
	Query                 // as received, without the "?"
	URI                   // path and query, as received
	RequestID             // unique to the request

	QuerySuffix        // Query, with its "?" unless it is empty
	CurrentQuery       // after rewrites
	CurrentQuerySuffix // likewise
	CurrentPath        // after rewrites, and decoded
	Method
	Protocol
	ClientPort
	LocalAddress
	User
	UnixTime
	TLSVersion
	TLSCipher
	SNI

	// What follows may be absent from a request.

	CertificateVerified
	CertificateSubject
	CertificateIssuer
	CertificateSerial
	CertificateFingerprint
	CertificatePEM

	// What follows takes a name.

	Header
	Cookie
	Parameter // of the query as received
	AuthField // of forward_auth's answer
	Group     // a number or a name
	Extra     // one that only this key has; the name is whole
)

// placeholderNames is indexed by Placeholder. The name of a family ends in a dot.
var placeholderNames = []string{
	Client: "client", Scheme: "scheme", Host: "host", Port: "port", Path: "path", Query: "query", URI: "uri", RequestID: "request_id",
	QuerySuffix: "?query", CurrentQuery: "current_query", CurrentQuerySuffix: "?current_query", CurrentPath: "current_path",
	Method: "method", Protocol: "protocol", ClientPort: "client_port", LocalAddress: "local_address", User: "user", UnixTime: "unix_time",
	TLSVersion: "tls_version", TLSCipher: "tls_cipher", SNI: "sni",
	CertificateVerified: "client_cert.verified", CertificateSubject: "client_cert.subject", CertificateIssuer: "client_cert.issuer",
	CertificateSerial: "client_cert.serial", CertificateFingerprint: "client_cert.fingerprint", CertificatePEM: "client_cert.pem",
	Header: "header.", Cookie: "cookie.", Parameter: "query.", AuthField: "auth.",
}

// IsOptional reports whether the template is one placeholder for something that a request may lack.
func (t Template) IsOptional() bool { return len(t) == 1 && t[0].Placeholder >= CertificateVerified }

// ReadsFields reports whether the template needs header fields that an action may have edited or dropped.
func (t Template) ReadsFields() bool {
	for _, part := range t {
		if p := part.Placeholder; p == Header || p == Cookie {
			return true
		}
	}
	return false
}
