package router

import "testing"

func TestATrustedProxyDoesNotVouchForUnderscoredFields(t *testing.T) {
	e := startEdge(t, "[{proxy: %q}]", origin(t, mirror))
	e.trustLoopback.Store(true)
	saw := e.dial().get("/", "X-Forwarded-Host: real.example", "X_Forwarded_Host: forged.example").Header
	expect(t, "the proxy's field", saw.Get("Saw-X-Forwarded-Host"), "real.example")
	expect(t, "the client's field", saw.Get("Saw-X_Forwarded_Host"), "")
}
