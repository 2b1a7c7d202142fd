package upstream

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// sessionsKept bounds a server's TLS session cache, which has one name to remember.
const sessionsKept = 4

func (b *builder) clientTLS(source config.Server, settings config.UpstreamTLS) (*tls.Config, error) {
	client := &tls.Config{
		ServerName:         source.ServerName,
		InsecureSkipVerify: settings.SkipVerify,
		NextProtos:         []string{"http/1.1"},
		ClientSessionCache: tls.NewLRUClientSessionCache(sessionsKept),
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
