package e2e_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestClientsAreServedThroughForcedSYNCookies(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		const forced = filtering + "firewall: {syn_cookies: %s, allow: [\"%s\"]}\n"
		appliance := e.server.Cutwater(forced, "always", e.family.bystander)
		wantBody(t, e.bystander, e.port(80), "hello")
		if answered := appliance.Stats().Packets.Answered; answered != 0 {
			t.Errorf("%d SYNs of an allowed source were answered", answered)
		}

		wantBody(t, e.client, e.port(80), "hello")
		warnings := fmt.Sprint(appliance.Status().Warnings)
		answered, tooOld := appliance.Stats().Packets.Answered, strings.Contains(warnings, "Linux 6.9")
		if (answered == 0) != tooOld {
			t.Errorf("%d SYNs were answered, with the warnings %s", answered, warnings)
		}
		wantBalance(t, appliance)

		appliance.Daemon.Stop(syscall.SIGTERM)
		if err := e.client.Knock(e.port(80), rig.Patience); err == nil || rig.IsTimeout(err) {
			t.Errorf("with no daemon, connecting gave %v, want a refusal", err)
		}
	})
}
