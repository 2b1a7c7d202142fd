package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/acme"
	"github.com/cutwater/cutwater/userspace/internal/proxy/certs"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// buildTLS returns a listener's settings, and what the manager must keep for it. The manager is nil
// unless some listener names an issuer.
func buildTLS(settings *config.ListenerTLS, snapshot *ipc.Snapshot, manager *acme.Manager) (*tls.Config, []acme.Subject, error) {
	selector, err := certs.NewSelector(settings, snapshot.Secrets, manager)
	if err != nil {
		return nil, nil, err
	}
	built := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		CipherSuites:   tls12CipherSuites,
		NextProtos:     []string{"h2", "http/1.1", "http/1.0"},
		GetCertificate: selector.GetCertificate,
	}
	if manager != nil {
		built.GetConfigForClient = manager.AnswerHello // issuers call at port 443, whichever listener that is
	}
	built.SetSessionTicketKeys(snapshot.TicketKeys)
	if path := settings.ClientCA.Path; path != "" {
		built.ClientAuth, built.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !built.ClientCAs.AppendCertsFromPEM(snapshot.Secrets[path]) {
			return nil, nil, fmt.Errorf("%s holds no certificate", path)
		}
	}
	return built, selector.Subjects, nil
}

// tls12CipherSuites leaves out the CBC suites that Go still offers by default.
var tls12CipherSuites = []uint16{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
	tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
}
