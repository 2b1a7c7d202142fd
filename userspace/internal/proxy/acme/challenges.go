package acme

import (
	"crypto/tls"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"

	"github.com/cutwater/cutwater/protocols/message"
)

// challenges holds the proofs that issuers are about to ask for: one for each order in progress.
// The listeners do the answering.
type challenges struct {
	byPath sync.Map // HTTP-01: the key authorization, as []byte
	byName sync.Map // TLS-ALPN-01: the *tls.Config that presents the proof
}

func (c *challenges) present(challenge acme.Challenge) error {
	if challenge.Type == acme.ChallengeTypeHTTP01 {
		c.byPath.Store(challenge.HTTP01ResourcePath(), []byte(challenge.KeyAuthorization))
		return nil
	}
	proof, err := acmez.TLSALPN01ChallengeCert(challenge)
	if err != nil {
		return err
	}
	// An issuer has no client certificate, so its handshake must earn no ticket and no other protocol.
	c.byName.Store(challenge.Identifier.Value, &tls.Config{
		MinVersion:             tls.VersionTLS12,
		Certificates:           []tls.Certificate{*proof},
		NextProtos:             []string{acmez.ACMETLS1Protocol},
		SessionTicketsDisabled: true,
	})
	return nil
}

func (c *challenges) withdraw(challenge acme.Challenge) {
	if challenge.Type == acme.ChallengeTypeHTTP01 {
		c.byPath.Delete(challenge.HTTP01ResourcePath())
	} else {
		c.byName.Delete(challenge.Identifier.Value)
	}
}

// AnswerRequest answers a request for a pending HTTP-01 challenge, and returns false for any other.
func (m *Manager) AnswerRequest(w message.ResponseWriter, r *message.Request) bool {
	found, pending := m.challenges.byPath.Load(string(r.Target))
	if !pending || r.Method != http.MethodGet {
		return false
	}
	proof := found.([]byte)
	head := message.Response{Status: http.StatusOK, Length: int64(len(proof))}
	head.Header.Add("Content-Type", "application/octet-stream")
	if w.WriteHead(&head) == nil {
		_, _ = w.Write(proof) // the issuer reports a proof that it did not get
	}
	return true
}

// AnswerHello fits GetConfigForClient in tls.Config. It takes over the handshake of a pending
// TLS-ALPN-01 challenge, after which the listener must close the connection, and no other.
func (m *Manager) AnswerHello(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if !slices.Equal(hello.SupportedProtos, []string{acmez.ACMETLS1Protocol}) {
		return nil, nil
	}
	found, _ := m.challenges.byName.Load(strings.ToLower(hello.ServerName))
	settings, _ := found.(*tls.Config)
	return settings, nil
}
