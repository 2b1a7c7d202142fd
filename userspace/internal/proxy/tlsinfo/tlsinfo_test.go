package tlsinfo

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func sessionWith(der []byte) *tls.ConnectionState {
	name := func(common string) []byte {
		return must.Get(asn1.Marshal(pkix.Name{CommonName: common}.ToRDNSequence()))
	}
	certificate := &x509.Certificate{Raw: der, RawSubject: name("ann"), RawIssuer: name("ca"), SerialNumber: new(big.Int).SetBytes(der)}
	return &tls.ConnectionState{Version: tls.VersionTLS10, CipherSuite: tls.TLS_RSA_WITH_AES_128_CBC_SHA, VerifiedChains: [][]*x509.Certificate{{certificate}}}
}

func TestACertificateIsSpeltAsTheLibrariesSpellIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		der := append([]byte{rapid.ByteMin(1).Draw(t, "first")}, rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "rest")...)
		block := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
		for p, want := range map[config.Placeholder]string{
			config.CertificateSubject: "CN=ann", config.CertificateIssuer: "CN=ca", config.CertificateSerial: fmt.Sprintf("%X", der),
			config.CertificatePEM: strings.ReplaceAll(url.QueryEscape(block), "+", "%20"),
		} {
			if got := string(Append(nil, p, sessionWith(der))); got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	})
}

func TestNoFactAllocates(t *testing.T) {
	session, room := sessionWith([]byte("certificate")), make([]byte, 0, 1024)
	for p := config.TLSVersion; p <= config.CertificatePEM; p++ {
		if allocations := testing.AllocsPerRun(10, func() { Append(room, p, session) }); allocations > 0 {
			t.Errorf("placeholder %d allocates %v times", p, allocations)
		}
	}
}
