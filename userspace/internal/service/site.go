package service

import (
	cryptotls "crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/protocols/tls"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/ipc"
	"github.com/cutwater/cutwater/userspace/internal/router"
)

// A site is what one configured listener does with its connections. It never changes.
type site struct {
	handler  message.Handler
	tls      *cryptotls.Config // nil: plain
	timeouts config.ListenerTimeouts
}

func buildSites(snapshot *ipc.Snapshot, table *router.Table) (map[config.Address]*site, error) {
	sites := map[config.Address]*site{}
	for i, settings := range snapshot.Config.Listeners {
		built := &site{handler: table.Handler(i), timeouts: settings.Timeouts}
		if settings.TLS != nil {
			var err error
			if built.tls, err = buildTLS(settings.TLS, snapshot); err != nil {
				return nil, fmt.Errorf("%s: %w", settings.Position, err)
			}
		}
		for _, address := range settings.Addresses {
			sites[address] = built
		}
	}
	return sites, nil
}

func buildTLS(settings *config.ListenerTLS, snapshot *ipc.Snapshot) (*cryptotls.Config, error) {
	var pairs []cryptotls.Certificate
	for _, named := range settings.Certificates {
		pair, err := cryptotls.X509KeyPair(snapshot.Secrets[named.Cert.Path], snapshot.Secrets[named.Key.Path])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", named.Cert.Path, err)
		}
		pairs = append(pairs, pair)
	}
	built := &cryptotls.Config{
		MinVersion:     cryptotls.VersionTLS12,
		CipherSuites:   tls12CipherSuites,
		NextProtos:     []string{"http/1.1", "http/1.0"},
		GetCertificate: tls.NewCertificates(pairs).GetCertificate,
	}
	built.SetSessionTicketKeys(snapshot.TicketKeys)
	if path := settings.ClientCA.Path; path != "" {
		built.ClientAuth, built.ClientCAs = cryptotls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !built.ClientCAs.AppendCertsFromPEM(snapshot.Secrets[path]) {
			return nil, fmt.Errorf("%s holds no certificate", path)
		}
	}
	return built, nil
}

// tls12CipherSuites leaves out the CBC suites that Go still offers by default.
var tls12CipherSuites = []uint16{
	cryptotls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
	cryptotls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	cryptotls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
	cryptotls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	cryptotls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	cryptotls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
}
