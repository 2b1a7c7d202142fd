package e2e_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestRepliesPassACatchAllDropWithNoConnectionTracking(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		appliance := e.server.Cutwater(filtering + "firewall: {rules: [{name: the-rest, action: drop}]}")
		ours, theirs := e.server.ListenUDP(e.port(123)), e.client.ListenUDP(netip.AddrPortFrom(e.family.client, 123).String())
		for _, answer := range []string{"short", strings.Repeat("long", 375)} {
			_, err := ours.WriteTo([]byte("question"), theirs.LocalAddr())
			must.Succeed(t, err)
			_, err = theirs.WriteTo([]byte(answer), theirs.Expect("question"))
			must.Succeed(t, err)
			ours.Expect(answer)
		}
		wantDroppedAs(t, "rule", appliance, e.client, e.port(80))
	})
}
