package web

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
)

// These tests judge addresses and dial none.

var ownAddress = netip.MustParseAddr("198.18.0.1")

// policyFor has every name resolve to the answers.
func policyFor(t *testing.T, allow, answers string) tunnelPolicy {
	table := startEdge(t, "[{connect: {allow: [%s]}}]", allow).table.Load()
	policy := table.listeners[0].root.children.Routes[0].action.(connect).policy
	policy.isLocal = func(a netip.Addr) (bool, error) { return a == ownAddress, nil }
	policy.lookup = func(_ context.Context, _, name string) (addresses []netip.Addr, _ error) {
		if answers == "" {
			t.Errorf("%s was looked up", name)
		}
		for text := range strings.FieldsSeq(answers) {
			addresses = append(addresses, netip.MustParseAddr(text))
		}
		return addresses, nil
	}
	return policy
}

func TestTunnelPolicyJudgesTheTargetAndItsAddresses(t *testing.T) {
	for _, c := range []struct{ allow, host, answers, want string }{
		{`"a.test:443"`, "a.test", "198.18.0.9 2001:db8::9", "[198.18.0.9:443 [2001:db8::9]:443]"},
		{`"a.test:443"`, "a.test", "::ffff:198.18.0.9", "[198.18.0.9:443]"},
		{`"a.test:443"`, "b.test", "", "[]"},
		{`"a.test:444-999"`, "a.test", "", "[]"},
		{`"a.test:1-442"`, "a.test", "", "[]"},
		{`"a.test:443"`, "198.18.0.9", "", "[]"},
		{`"*.a.test:443"`, "x.a.test", "198.18.0.9", "[198.18.0.9:443]"},
		{`"*.a.test:443"`, "a.test", "", "[]"},
		{`"*.a.test:443"`, ".a.test", "", "[]"},
		{`"*.a.test:443"`, "xa.test", "", "[]"},
		{`"*.a.test:443"`, "y.x.a.test", "", "[]"},
		{`"*:*"`, "198.18.0.9", "", "[198.18.0.9:443]"},
		{`"*:*"`, "198.18.0.1", "", "[]"},
		{`"*:*"`, "::ffff:127.0.0.1", "", "[]"},
		{`"*:*"`, "a.test", "10.0.0.1 198.18.0.1 198.18.0.9 ::1", "[198.18.0.9:443]"},
		{`"a.test:443", "10.0.0.0/8:443"`, "a.test", "10.0.0.1 192.168.0.1", "[10.0.0.1:443]"},
		{`"a.test:443", "10.0.0.0/8:80"`, "a.test", "10.0.0.1", "[]"},
		{`"10.0.0.0/8:443"`, "a.test", "", "[]"},
		{`"10.0.0.0/8:443"`, "", "", "[]"},
		{`"10.0.0.0/8:443"`, "::ffff:10.0.0.1", "", "[10.0.0.1:443]"},
		{`"198.18.0.1:443"`, "198.18.0.1", "", "[198.18.0.1:443]"},
	} {
		targets, err := policyFor(t, c.allow, c.answers).resolve(t.Context(), c.host, 443)
		expect(t, fmt.Sprint(c), fmt.Sprint(targets), c.want)
		expect(t, fmt.Sprint(c, " is forbidden"), errors.Is(err, errForbiddenTarget), c.want == "[]")
	}
}

func TestTunnelPolicyTriesFewAddresses(t *testing.T) {
	policy := policyFor(t, `"*:*"`, strings.Repeat("198.18.0.9 ", 100))
	expect(t, "addresses", len(must.Get(policy.resolve(t.Context(), "a.test", 443))), maxAddresses)
}

func TestAnAddressThatMayBeLocalIsRefused(t *testing.T) {
	policy, failure := policyFor(t, `"*:*"`, ""), errors.New("no answer")
	policy.isLocal = func(netip.Addr) (bool, error) { return false, failure }
	_, err := policy.resolve(t.Context(), "198.18.0.9", 443)
	expect(t, "error", err, failure)
}

func TestInternalAddressesAreNotPublic(t *testing.T) {
	for want, list := range map[bool]string{
		true: "198.18.0.9 172.32.0.1 100.128.0.1 2001:db8::9 64:ff9b::198.18.0.9 2002:c612:9::1",
		false: `0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.9.9.9 169.254.1.1 172.16.0.1 192.0.0.8 192.168.0.1 224.0.0.1
			240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 64:ff9b:1::1 2001::1 fd00::1 fe80::1 fec0::1 ff02::1`,
	} {
		for text := range strings.FieldsSeq(list) {
			expect(t, text, isPublic(netip.MustParseAddr(text)), want)
		}
	}
}

func TestTranslationMakesNoAddressPublic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.SampledFrom([]byte{0, 10, 100, 127, 169, 172, 192, 198, 224}).Draw(t, "first")
		b := [4]byte{first, rapid.Byte().Draw(t, "second"), 0, 1}
		plain := netip.AddrFrom4(b)
		for _, text := range []string{"64:ff9b::" + plain.String(), fmt.Sprintf("2002:%x:%x::1", b[:2], b[2:])} {
			if isPublic(netip.MustParseAddr(text)) != isPublic(plain) {
				t.Fatalf("%s and %s are judged differently", text, plain)
			}
		}
	})
}
