package e2e_test

import (
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestACatchAllDropWarnsUntilItsFixTurnsTrackingOn(t *testing.T) {
	t.Parallel()
	nft, e := testhost.RequireProgram(t, "nft"), newEdge(t, ipv4)
	appliance := e.server.Cutwater(filtering + "firewall: {rules: [{name: ssh, protocol: tcp, ports: 22, action: drop}, {name: trial, action: drop, mode: observe}]}")
	warning := func() string {
		for _, warning := range appliance.Status().Warnings {
			if warning.Code == "no_connection_tracking" {
				return warning.Message
			}
		}
		return ""
	}
	if message := warning(); message != "" {
		t.Errorf("with no catch-all drop: %s", message)
	}

	appliance.Configure(filtering + "firewall: {rules: [{name: the-rest, action: drop}]}")
	appliance.Do("reload")
	quoted := strings.Split(warning(), "'")
	if len(quoted) != 3 {
		t.Fatalf("want a warning with an nft command, got %q", quoted)
	}
	wantText(t, quoted[0], "the-rest is a catch-all drop rule without connection tracking")
	if result := e.server.Run(nft, quoted[1]); result.Status != 0 {
		t.Fatalf("%v", result)
	}
	if message := warning(); message != "" {
		t.Errorf("after the fix: %s", message)
	}

	ours, theirs := e.server.ListenUDP(e.port(123)), e.client.ListenUDP(e.family.client.String()+":123")
	_, err := ours.WriteTo([]byte("question"), theirs.LocalAddr())
	rig.Must(t, err)
	_, err = theirs.WriteTo([]byte("answer"), theirs.Expect("question"))
	rig.Must(t, err)
	ours.Expect("answer")
}
