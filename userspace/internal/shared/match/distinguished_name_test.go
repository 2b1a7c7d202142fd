package match

import (
	"crypto/x509"
	"encoding/pem"
	"testing"
)

const oddlyNamed = `-----BEGIN CERTIFICATE-----
MIICBTCCAbegAwIBAgIUMLz0Orz6KN2qwKej6errkUAZcGQwBQYDK2VwMHgxFDAS
BgoJkiaJk/IsZAEZFgR0ZXN0MQ8wDQYDVQQKDAYjYSwgYiAxCjAIBgNVBAkMAXgx
CjAIBgNVBAUTATcxHjALBgNVBAMMBFpvw6swDwYKCZImiZPyLGQBAQwBdTEXMBUG
CSqGSIb3DQEJARYIYkBhLnRlc3QwHhcNMjYxMjMxMTEyMjMyWhcNMjcwMTMwMTEy
MjMyWjB4MRQwEgYKCZImiZPyLGQBGRYEdGVzdDEPMA0GA1UECgwGI2EsIGIgMQow
CAYDVQQJDAF4MQowCAYDVQQFEwE3MR4wCwYDVQQDDARab8OrMA8GCgmSJomT8ixk
AQEMAXUxFzAVBgkqhkiG9w0BCQEWCGJAYS50ZXN0MCowBQYDK2VwAyEAOqmZkvbL
msSu3E5R5ceQLcK0ut8gZ4c8JLN806BgeWWjUzBRMB0GA1UdDgQWBBS91V29IFT1
MQ/WdMUXBoCR01Q8PjAfBgNVHSMEGDAWgBS91V29IFT1MQ/WdMUXBoCR01Q8PjAP
BgNVHRMBAf8EBTADAQH/MAUGAytlcANBAAoJsrEekbLqdNXBHcPLmtjT7+X6hvYf
CcZF5NzfHh5XBsr3pXXDX5836NqsZTgtSU/Ao7BjcWInxb26GvpULQE=
-----END CERTIFICATE-----
`

func TestSubjectsAreSpeltAsOpenSSLDoes(t *testing.T) {
	block, _ := pem.Decode([]byte(oddlyNamed))
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		t.Fatal(err)
	}
	const want = `emailAddress=b@a.test,UID=u+CN=Zo\C3\AB,serialNumber=7,street=x,O=\#a\, b\ ,DC=test` // from openssl x509 -subject -nameopt RFC2253
	if got := string(Subject(certificate)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
