package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// withListeners puts the first listener on line 2, and one on each line after it.
func withListeners(settings ...string) string {
	text := "listeners:\n"
	for _, one := range settings {
		text += "  - {routes: [{respond: {status: 200}}], " + one + "}\n"
	}
	return text
}

func TestClaimsComeMostSpecificFirst(t *testing.T) {
	c := throughGob(t, mustParse(t, withListeners(
		`address: ":1", also: [":7000-7001", "198.18.0.9/24:8000-8999"], except_ports: [8000, 8500]`,
		`address: "127.0.0.1:2", also: ["198.18.0.0/24:8100-8199", "198.18.0.7:8000-9999", "198.18.0.0/24:8700"]`,
		`address: ["0.0.0.0:8700", "198.18.0.8:8001", "198.19.0.8:8001", "[::1]:3"], also: "[2001:db8::/64]:8700-8701"`,
	)))
	var got []string
	for _, claim := range c.Steered() {
		got = append(got, fmt.Sprint(claim, " to ", claim.Via))
	}
	expect(t, "claims", got, []string{
		"198.18.0.8:8001 to 198.18.0.8:8001",
		"[2001:db8::/64]:8700-8701 to [::1]:3",
		"198.18.0.7:8000-8699 to 127.0.0.1:2", "198.18.0.7:8701-9999 to 127.0.0.1:2",
		"198.18.0.0/24:8700 to 127.0.0.1:2",
		"198.18.0.0/24:8100-8199 to 127.0.0.1:2",
		"198.18.0.0/24:8001-8499 to :1", "198.18.0.0/24:8501-8699 to :1", "198.18.0.0/24:8701-8999 to :1",
		"0.0.0.0/0:7000-7001 to :1", "[::/0]:7000-7001 to :1",
	})
}

func TestBadClaimsAreRefusedWithTheCause(t *testing.T) {
	for want, listeners := range map[string][]string{
		"is not addresses and ports":  {`address: ":1", also: "198.18.0.0/24"`},
		"rising range":                {`address: ":1", also: "198.18.0.0/24:9-8"`},
		"within 1-65535":              {`address: ":1", also: "198.18.0.0/24:0"`},
		"is not an IP address":        {`address: ":1", also: "example.com:80"`},
		"has a zone":                  {`address: ":1", also: "[fe80::1%eth0]:80"`},
		`family of "[::/0]:80"`:       {`address: "0.0.0.0:1", also: "[::/0]:80"`},
		`family of ":80"`:             {`address: "unix:/a", also: ":80"`},
		`needs "also"`:                {`address: ":1", except_ports: 80`},
		"more than 1024":              {`address: ":1", also: [` + strings.Repeat(`":80",`, maxAlso+1) + `]`},
		"the limit is 256":            {`address: ":1", also: ":80", except_ports: [` + strings.Repeat(`9,`, maxExceptPorts+1) + `]`},
		"already claimed at c.yaml:2": {`address: ":1", also: "198.18.0.0/24:80"`, `address: ":2", also: "198.18.0.1/24:80"`},
		"neither is more specific":    {`address: ":1", also: "198.18.0.0/24:80-90"`, `address: ":2", also: "198.18.0.0/24:85-99"`},
		"already claimed at c.yaml:3": {`address: ":1", also: "198.18.0.1:80"`, `address: "198.18.0.1:80"`},
	} {
		if _, err := parseString(withListeners(listeners...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	mustParse(t, withListeners(`address: ":1", also: ":80-90", except_ports: 85-90`, `address: ":2", also: ":85-99"`))
}

func TestUselessClaimsAreWarnedOf(t *testing.T) {
	const claiming, filtered = `address: ":1", also: "198.18.0.0/24:80-90"`, "interfaces: eth0\nfirewall: {allow: 198.19.0.1, rules: [{protocol: tcp, ports: [1, %d], action: pass}, {action: drop}]}"
	for text, want := range map[string]string{
		withListeners(claiming + ", except_ports: 1-100"):                                                "leaves nothing",
		withListeners(claiming) + fmt.Sprintf(filtered, 91):                                              "drops every connection to 198.18.0.0/24:80-90",
		withListeners(claiming) + fmt.Sprintf(filtered, 90):                                              "[]",
		`listeners: [{address: "0.0.0.0:1", also: ":80-90", routes: [{proxy: "http://127.0.0.1:85"}]}]`:  "would come back here",
		`listeners: [{address: "0.0.0.0:1", also: ":80-90", routes: [{proxy: "http://198.18.0.1:85"}]}]`: "[]",
	} {
		if got := fmt.Sprint(mustParse(t, text).Warnings); !strings.Contains(got, want) {
			t.Errorf("got %s, want %q, from\n%s", got, want, text)
		}
	}
}

func TestALimitsDefaultPortsIncludeClaims(t *testing.T) {
	c := mustParse(t, withListeners(`address: ":1", also: ":80-90", except_ports: 85`)+"firewall: {limits: [{connections: 1}]}")
	expect(t, "ports", c.Firewall.Limits[0].Ports, []Range{{1, 1}, {80, 84}, {86, 90}})
}

func TestExceptPortsLeaveExactlyTheRest(t *testing.T) {
	ranges := rapid.Custom(func(t *rapid.T) Range {
		first := rapid.IntRange(1, 20).Draw(t, "first")
		return Range{first, rapid.IntRange(first, 20).Draw(t, "last")}
	})
	rapid.Check(t, func(t *rapid.T) {
		ports, holes := ranges.Draw(t, "ports"), rapid.SliceOfN(ranges, 1, 3).Draw(t, "holes")
		excepted := strings.ReplaceAll(fmt.Sprint(holes), " ", ", ")
		steered := mustParse(t, withListeners(fmt.Sprintf(`address: ":99", also: "198.18.0.0/24:%s", except_ports: %s`, ports, excepted))).Steered()
		for port := range 22 {
			got := slices.ContainsFunc(steered, func(c Claim) bool {
				return c.Covers(netip.AddrPortFrom(netip.MustParseAddr("198.18.0.1"), uint16(port)))
			})
			expect(t, fmt.Sprint("port ", port), got, ports.Contains(port) && !slices.ContainsFunc(holes, func(r Range) bool { return r.Contains(port) }))
		}
	})
}

func FuzzAlso(f *testing.F) {
	for _, seed := range []string{"198.18.0.0/24:8000-8999", "[2001:db8::/64]:443", "[::ffff:1.2.3.4/120]:1", ":1-2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if claim, err := parseAlso(text); err == nil && claim.Prefix.IsValid() {
			if again, err := parseAlso(claim.String()); err != nil || again != claim {
				t.Errorf("%q is %v, and that is %v, %v", text, claim, again, err)
			}
		}
	})
}

func TestAPortThatIsLeftOutLeavesOnlyDefaultLimits(t *testing.T) {
	c := throughGob(t, mustParse(t, withListeners(`address: ":1", also: ":20-90", except_ports: 85`)+
		"firewall: {limits: [{connections: 1}, {connections: 2, ports: 20-30}]}"))
	c.LeaveOut(0, 22)
	expect(t, "default ports", c.Firewall.Limits[0].Ports, []Range{{1, 1}, {20, 21}, {23, 84}, {86, 90}})
	expect(t, "named ports", c.Firewall.Limits[1].Ports, []Range{{20, 30}})
}

func TestClaimsThatOverfillTheKernelsTableAreRefused(t *testing.T) {
	// Each prefix has 512 spans: its ports are cut at every one of them.
	crossing := func(prefixes int) string {
		var entries []string
		for i := range prefixes {
			entries = append(entries, fmt.Sprintf(`"198.18.%d.%d:1000-1511"`, i/256, i%256))
		}
		for port := 1000; port < 1512; port += 2 {
			entries = append(entries, fmt.Sprintf(`"198.18.0.0:%d"`, port))
		}
		return withListeners(`address: ":1", also: [` + strings.Join(entries, ",") + `]`)
	}
	mustParse(t, crossing(512))
	if _, err := parseString(crossing(513)); err == nil || !strings.Contains(err.Error(), "262656 table entries") {
		t.Errorf("got %v, want a refusal", err)
	}
}
