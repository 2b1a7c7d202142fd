package nginx

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

var (
	tlsVersions = []struct{ nginx, own string }{{"TLSv1", "1.0"}, {"TLSv1.1", "1.1"}, {"TLSv1.2", "1.2"}, {"TLSv1.3", "1.3"}}
	// knownCipher has those of OpenSSL's names that Go has and still calls safe.
	knownCipher = regexp.MustCompile(`^ECDHE-(ECDSA|RSA)-(AES128-GCM-SHA256|AES256-GCM-SHA384|CHACHA20-POLY1305|AES(128|256)-SHA)$`)
)

func (s *section) settleTLS(l *listener) {
	if !l.isTLS {
		return
	}
	tls := l.settings.Below("tls")
	tls.Set("certificates", s.certificates(l))
	if l.fallback.isOn("ssl_reject_handshake") {
		tls.Set("unknown_names", "refuse")
	}
	if d := l.fallback.one("ssl_protocols"); d != nil {
		var versions []string
		for _, version := range tlsVersions {
			if slices.Contains(d.Args, version.nginx) {
				versions = append(versions, version.own)
			}
		}
		if len(versions) > 0 && versions[0] != "1.2" {
			tls.Set("min_version", versions[0])
		}
		if len(versions) > 0 && last(versions) != "1.3" {
			tls.Set("max_version", last(versions))
		}
	}
	const defaultCiphers = 6 // ECDHE with AES-GCM or ChaCha20
	ciphers := slices.DeleteFunc(strings.Split(l.fallback.word("ssl_ciphers", ""), ":"), func(name string) bool { return !knownCipher.MatchString(name) })
	hasOld := slices.ContainsFunc(ciphers, func(name string) bool { return strings.HasSuffix(name, "-SHA") })
	if len(ciphers) > 0 && (hasOld || len(ciphers) < defaultCiphers) && tls.Get("min_version") != "1.3" {
		tls.Set("ciphers", ciphers)
	}
	for _, server := range l.servers {
		if d := server.one("ssl_verify_depth"); d != nil && verifiesClients(server) {
			s.report(d, "ssl_verify_depth is not carried over, so a client's chain may have any length")
		}
	}
	if authority := clientAuthority(l); authority != "" {
		tls.Set("client_ca", s.absolute(authority))
		if !l.requiresCertificates() {
			tls.Set("client_auth", "optional")
		}
	}
}

// certificates returns the default server's first, since a name that none covers gets the first.
func (s *section) certificates(l *listener) (pairs outline.List) {
	listed := map[string]bool{}
	for _, server := range append([]*block{l.fallback}, l.servers...) {
		keys := server.all("ssl_certificate_key")
		for i, d := range server.all("ssl_certificate") {
			switch {
			case i >= len(keys) || strings.Contains(d.Args[0]+keys[i].Args[0], "$"):
				s.report(d, "a certificate needs a fixed path and a key, so this one is left out")
			case !listed[d.Args[0]]:
				listed[d.Args[0]] = true
				pairs = append(pairs, outline.Of("cert", s.absolute(d.Args[0])).Set("key", s.absolute(keys[i].Args[0])))
			}
		}
	}
	return pairs
}

func verifiesClients(server *block) bool { return server.word("ssl_verify_client", "off") != "off" }

// clientAuthority returns that of the first server that asks for certificates. A listener has only one.
func clientAuthority(l *listener) string {
	if i := slices.IndexFunc(l.servers, verifiesClients); i >= 0 {
		return l.servers[i].word("ssl_client_certificate", l.servers[i].word("ssl_trusted_certificate", ""))
	}
	return ""
}

func (l *listener) requiresCertificates() bool {
	return !slices.ContainsFunc(l.servers, func(server *block) bool { return !server.isOn("ssl_verify_client") })
}

// tlsRefusals returns the routes that refuse what nginx would refuse in or after this server's handshake.
func (s *site) tlsRefusals() []*route {
	d := s.server.one("ssl_verify_client")
	switch {
	case !s.listener.isTLS:
	case s.server.isOn("ssl_reject_handshake"):
		return []*route{{source: s.server.directive, comment: s.where(s.server.directive), action: *outline.Of("respond", "close"), ignored: sharedSettings}}
	case !verifiesClients(s.server):
	case d.Args[0] == "optional_no_ca" || s.server.word("ssl_client_certificate", "") == "" || s.server.word("ssl_client_certificate", "") != clientAuthority(s.listener):
		s.report(d, "a listener verifies every client certificate, and against one file of authorities, so this server answers 503")
		return []*route{s.refusal(d)}
	case s.server.isOn("ssl_verify_client") && !s.listener.requiresCertificates():
		refusal := outline.Of("respond", outline.Of("status", http.StatusBadRequest))
		return []*route{{source: d, comment: s.where(d), when: not(is("client_cert")), action: *refusal, ignored: sharedSettings}}
	}
	return nil
}
