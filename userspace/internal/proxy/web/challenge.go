package web

import (
	"bytes"
	"cmp"
	"net/http"
)

const challengePrefix = "/.well-known/acme-challenge/"

// answerChallenge lets the host answer an issuer, whom no route, limit or guard may turn away.
func (x *exchange) answerChallenge() (answered bool) {
	challenge := x.router.shared.Challenge
	if challenge == nil || !bytes.HasPrefix(x.receivedTarget, []byte(challengePrefix)) {
		return false
	}
	x.meterWriter()
	if !challenge(x.writer, x.request) {
		return false
	}
	x.countResponse(cmp.Or(x.meter.status, http.StatusOK))
	return true
}
