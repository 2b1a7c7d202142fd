package proxy

import (
	"crypto/hmac"
	"crypto/sha256"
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
func buildTLS(listener *config.Listener, snapshot *ipc.Snapshot, manager *acme.Manager) (*tls.Config, []acme.Subject, error) {
	settings := listener.TLS
	selector, err := certs.NewSelector(settings, snapshot.Secrets, manager)
	if err != nil {
		return nil, nil, err
	}
	built := &tls.Config{CipherSuites: cipherSuites(settings), GetCertificate: selector.GetCertificate}
	built.MinVersion, built.MaxVersion = settings.Versions()
	built.SetSessionTicketKeys(snapshot.TicketKeys)
	if settings.ClientCA.Path != "" {
		if err := verifyClients(built, settings, snapshot); err != nil {
			return nil, nil, err
		}
	}

	choice := &tlsChoice{usual: built, selector: selector, manager: manager}
	if listener.Protocol == config.ProtocolHTTP {
		built.NextProtos = []string{"h2", "http/1.1", "http/1.0"}
		if !alwaysSuitsHTTP2(built) {
			choice.withoutHTTP2 = built.Clone()
			choice.withoutHTTP2.NextProtos = built.NextProtos[1:]
		}
	}
	if settings.RefusesUnknownNames {
		// With no certificate, crypto/tls sends unrecognized_name. A resumed session would need none.
		choice.refusing = &tls.Config{MinVersion: built.MinVersion, MaxVersion: built.MaxVersion, SessionTicketsDisabled: true}
	}
	if manager != nil || choice.withoutHTTP2 != nil || choice.refusing != nil {
		built.GetConfigForClient = choice.choose
	}
	return built, selector.Subjects, nil
}

// verifyClients also binds tickets to the authorities and the mode. Otherwise a client that was not asked
// for its certificate, before a reload or by another listener, would resume without it.
func verifyClients(built *tls.Config, settings *config.ListenerTLS, snapshot *ipc.Snapshot) error {
	authorities := snapshot.Secrets[settings.ClientCA.Path]
	built.ClientAuth, built.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if settings.ClientAuthOptional {
		built.ClientAuth = tls.VerifyClientCertIfGiven
	}
	if !built.ClientCAs.AppendCertsFromPEM(authorities) {
		return fmt.Errorf("%s holds no certificate", settings.ClientCA.Path)
	}
	keys := make([][32]byte, len(snapshot.TicketKeys))
	for i, key := range snapshot.TicketKeys {
		derived := hmac.New(sha256.New, key[:])
		derived.Write([]byte{byte(built.ClientAuth)})
		derived.Write(authorities)
		keys[i] = [32]byte(derived.Sum(nil))
	}
	built.SetSessionTicketKeys(keys)
	return nil
}

// A tlsChoice gives some clients other settings than their listener's usual ones.
type tlsChoice struct {
	usual    *tls.Config
	selector *certs.Selector
	// Each of these is nil unless it is needed.
	manager                *acme.Manager
	refusing, withoutHTTP2 *tls.Config
}

// choose fits tls.Config.GetConfigForClient.
func (c *tlsChoice) choose(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if c.manager != nil { // issuers call at port 443, whichever listener that is
		challenge, err := c.manager.AnswerHello(hello)
		if challenge != nil || err != nil {
			return challenge, err
		}
	}
	switch {
	case c.refusing != nil && !c.selector.Covers(hello.ServerName):
		return c.refusing, nil
	case c.withoutHTTP2 != nil && !willSuitHTTP2(c.usual, hello):
		return c.withoutHTTP2, nil
	}
	return nil, nil
}
