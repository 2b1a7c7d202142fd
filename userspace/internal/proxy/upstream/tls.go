package upstream

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// sessionsKept bounds a server's TLS session cache, which has one name to remember.
const sessionsKept = 4

// applianceSuites adds the AES suites that Go leaves out, which are all that some old servers have:
// those with RSA key exchange, and CBC with SHA-256.
func applianceSuites() (ids []uint16) {
	for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
		if !suite.Insecure || strings.Contains(suite.Name, "_AES_") {
			ids = append(ids, suite.ID)
		}
	}
	return ids
}

// refusedALPN reports whether a handshake failed because the server knows none of the protocols offered.
func refusedALPN(err error) bool {
	const noApplicationProtocol = tls.AlertError(120)
	remote, ok := errors.AsType[*net.OpError](err)
	return ok && remote.Err.Error() == noApplicationProtocol.Error() // a received alert's type is not exported
}

func (b *builder) clientTLS(source config.Server, settings config.UpstreamTLS) (*tls.Config, error) {
	client := &tls.Config{
		ServerName:         source.ServerName,
		InsecureSkipVerify: settings.SkipVerify,
		NextProtos:         []string{"http/1.1"},
		ClientSessionCache: tls.NewLRUClientSessionCache(sessionsKept),
		// IIS renegotiates to ask for a client certificate. The server's own may not change.
		Renegotiation: tls.RenegotiateFreelyAsClient,
	}
	if settings.SkipVerify {
		client.CipherSuites = applianceSuites()
	}
	if source.Protocol == config.HTTP2 {
		client.NextProtos = []string{"h2"}
	}
	if path := settings.CA.Path; path != "" {
		client.RootCAs = x509.NewCertPool()
		if !client.RootCAs.AppendCertsFromPEM(b.secrets[path]) {
			return nil, fmt.Errorf("%s holds no PEM certificate", path)
		}
	}
	if ours := settings.Certificate; ours.Cert.Path != "" {
		pair, err := tls.X509KeyPair(b.secrets[ours.Cert.Path], b.secrets[ours.Key.Path])
		if err != nil {
			return nil, fmt.Errorf("load %s and %s: %w", ours.Cert.Path, ours.Key.Path, err)
		}
		client.Certificates = []tls.Certificate{pair}
	}
	return client, nil
}
