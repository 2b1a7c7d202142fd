package loader

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

const (
	cookiePort = 8080
	xdpTX      = 3
)

var (
	optionMSS        = layers.TCPOption{OptionType: layers.TCPOptionKindMSS, OptionData: []byte{1460 >> 8, 1460 & 0xff}}
	optionSACK       = layers.TCPOption{OptionType: layers.TCPOptionKindSACKPermitted}
	optionScale      = layers.TCPOption{OptionType: layers.TCPOptionKindWindowScale, OptionData: []byte{7}}
	optionTimestamps = layers.TCPOption{OptionType: layers.TCPOptionKindTimestamps, OptionData: []byte{1, 2, 3, 4, 0, 0, 0, 0}}
)

func cookiePolicy(mode CookieMode) Policy {
	return Policy{SYNCookies: mode, Services: []netip.AddrPort{netip.AddrPortFrom(netip.Addr{}, cookiePort)}}
}

// kernelTakesCookies goes by the version, so that a failing probe cannot pass for an old kernel.
func kernelTakesCookies(t *testing.T) bool {
	var system unix.Utsname
	must.Succeed(t, unix.Uname(&system))
	version := make([]int, 2)
	_, err := fmt.Sscanf(string(system.Release[:]), "%d.%d", &version[0], &version[1])
	must.Succeed(t, err)
	return slices.Compare(version, []int{6, 9}) >= 0
}

// applyCookies returns whether SYNs can be answered, having checked that an old kernel is reported.
func (r rig) applyCookies(t *testing.T, policy Policy) bool {
	t.Helper()
	must.Succeed(t, r.apply(policy))
	if kernelTakesCookies(t) {
		must.Succeed(t, r.CookieProblem())
		return true
	}
	if err := r.CookieProblem(); !errors.Is(err, errNoCookies) {
		t.Fatalf("an old kernel's problem is %v", err)
	}
	return false
}

func setSysctl(t *testing.T, host *netlab.Host, name, value string) {
	t.Helper()
	must.Succeed(t, host.Do(func() error { return os.WriteFile("/proc/sys/"+strings.ReplaceAll(name, ".", "/"), []byte(value), 0) }))
}

func synWith(options ...layers.TCPOption) payload {
	return payload{layers.IPProtocolTCP, serialize(&layers.TCP{SrcPort: 5000, DstPort: cookiePort, Seq: 41, SYN: true, Options: options})}
}

func (p payload) with(index int, value byte) payload {
	changed := slices.Clone(p.bytes)
	changed[index] = value
	return payload{p.protocol, changed}
}

// answer returns the frame that XDP sends back, or nil if the kernel gets the frame unchanged.
func (r rig) answer(t *testing.T, frame []byte) []byte {
	t.Helper()
	before := r.stats(t)
	run := ebpf.RunOptions{Data: frame, DataOut: make([]byte, len(frame)+256)}
	var verdict uint32
	must.Succeed(t, r.host.Do(func() (err error) {
		verdict, err = r.current.program.Run(&run)
		return err
	}))
	switch after := r.stats(t); {
	case verdict == xdpTX && after.Answered == before.Answered+1 && after.Received() == before.Received()+1:
		return run.DataOut
	case verdict != xdpPass || after.Answered != before.Answered || !bytes.Equal(run.DataOut, frame):
		t.Fatalf("verdict %d, %d answered, frame %x", verdict, after.Answered-before.Answered, run.DataOut)
	}
	return nil
}

// newCookieRig is attached to nothing, so only the test's frames count.
func newCookieRig(t *testing.T) rig {
	r := openRig(t, testhost.NewNetwork(t).Server, "")
	listenForCookies(t, r.host, cookiePort)
	return r
}

func TestOnlyPlainSYNsToOurOwnListenersAreAnswered(t *testing.T) {
	r := newCookieRig(t)
	listenForCookies(t, r.host, cookiePort+1)
	policy := trusting(t, ipv4.bystander, ipv6.bystander)
	policy.ListRoles[0].Role, policy.SYNCookies = Allow, CookiesAlways
	policy.Services = append(cookiePolicy(CookiesAlways).Services, netip.AddrPortFrom(netip.Addr{}, cookiePort+2))
	able := r.applyCookies(t, policy)
	address, plain := netip.MustParseAddr, synWith()
	const flags = 13
	tinyMSS := layers.TCPOption{OptionType: layers.TCPOptionKindMSS, OptionData: []byte{0, 48}}
	check := func(what string, frame []byte, want bool) {
		if got := r.answer(t, frame) != nil; got != (want && able) {
			t.Errorf("%s: answered is %t", what, got)
		}
	}
	for _, f := range []family{ipv4, ipv6} {
		for what, row := range map[string]struct {
			packet
			answered bool
		}{
			"a SYN":                 {packet{from: f.client, payload: plain}, true},
			"a SYN asking for ECN":  {packet{from: f.client, payload: plain.with(flags, 0xc2)}, true},
			"an option of size 0":   {packet{from: f.client, payload: synWith(optionMSS).with(21, 0)}, true},
			"an over-long option":   {packet{from: f.client, payload: synWith(optionMSS).with(21, 200)}, true},
			"two tags":              {packet{from: f.client, tags: 2, payload: plain}, false},
			"data":                  {packet{from: f.client, payload: payload{plain.protocol, append(synWith().bytes, "data"...)}}, false},
			"SYN and FIN":           {packet{from: f.client, payload: plain.with(flags, 0x03)}, false},
			"SYN and RST":           {packet{from: f.client, payload: plain.with(flags, 0x06)}, false},
			"SYN and ACK":           {packet{from: f.client, payload: plain.with(flags, 0x12)}, false},
			"a tiny MSS":            {packet{from: f.client, payload: synWith(tinyMSS)}, false},
			"another's listener":    {packet{from: f.client, payload: syn(cookiePort + 1)}, false},
			"a service that closed": {packet{from: f.client, payload: syn(cookiePort + 2)}, false},
			"forwarded traffic":     {packet{from: f.client, to: f.bystander, payload: plain}, false},
			"an allowed source":     {packet{from: f.bystander, payload: plain}, false},
		} {
			check(f.name+", "+what, row.frame(), row.answered)
		}
	}
	for what, p := range map[string]packet{
		"IP options":            {from: ipv4.client, options: 1, payload: plain},
		"a first fragment":      {from: ipv4.client, fragment: 0x2000, payload: synWith(optionMSS)},
		"an extension header":   {from: ipv6.client, payload: plain.behind(layers.IPProtocolIPv6Destination)},
		"an IPv4 group":         {from: address("224.0.0.1"), payload: plain},
		"an IPv6 group":         {from: address("ff02::1"), payload: plain},
		"to loopback":           {from: ipv4.client, to: address("127.0.0.1"), payload: plain},
		"to IPv4 within IPv6":   {from: ipv6.client, to: netip.AddrFrom16(ipv4.server.As16()), payload: plain},
		"from loopback":         {from: address("127.0.0.1"), payload: plain},
		"from no IPv6 address":  {from: netip.IPv6Unspecified(), payload: plain},
		"to the whole network":  {from: ipv4.client, to: address("198.18.255.255"), payload: plain},
		"from a link's address": {from: address("fe80::2"), payload: plain},
	} {
		check(what, p.frame(), false)
	}
	broadcast := synFrom(ipv4.client, cookiePort)
	broadcast[0] = 0xff
	check("a broadcast frame", broadcast, false)
}

// After an answer, the next SYN's socket is looked up early, beside its limit.
func TestASYNIsJudgedAlikeAfterAnAnswer(t *testing.T) {
	r := newCookieRig(t)
	policy := cookiePolicy(CookiesAlways)
	policy.Services = append(policy.Services, netip.AddrPortFrom(netip.Addr{}, cookiePort+1))
	policy.Rules = []Rule{{Name: "pass", Ports: []PortRange{{cookiePort, cookiePort + 1}}}, denyTheRest}
	policy.Limits = []Limit{{Name: "all", Packets: hourly(4), NewConnections: hourly(4)}}
	able := r.applyCookies(t, policy)
	for _, f := range []family{ipv4, ipv6} {
		for turn, port := range []uint16{cookiePort, cookiePort, cookiePort + 1, cookiePort} {
			if answered := r.answer(t, synFrom(f.client, port)) != nil; answered != (able && port == cookiePort) {
				t.Errorf("%s, SYN %d: answered is %t", f.name, turn, answered)
			}
		}
		r.expect(t, "a SYN beyond the limit", synFrom(f.client, cookiePort), "connection_rate")
	}
}

func TestTheSYNACKMirrorsTheSYN(t *testing.T) {
	r := newCookieRig(t)
	able := r.applyCookies(t, cookiePolicy(CookiesAlways))
	type options = []layers.TCPOption
	unknown := layers.TCPOption{OptionType: 253, OptionData: make([]byte, 23)} // which fills the header
	for _, f := range []family{ipv4, ipv6} {
		for _, row := range []struct {
			tags             int
			offered, granted options
		}{
			{0, nil, options{optionMSS}},
			{1, options{optionMSS, optionScale, optionSACK}, options{optionMSS}},
			{0, options{optionTimestamps}, options{optionMSS, optionTimestamps}},
			{1, options{optionScale, optionTimestamps, optionSACK, optionMSS}, options{optionMSS, optionSACK, optionTimestamps, optionScale}},
			{0, options{unknown, optionSACK, optionTimestamps, optionScale}, options{optionMSS, optionSACK, optionTimestamps, optionScale}},
		} {
			syn := packet{from: f.client, tags: row.tags, payload: synWith(row.offered...)}.frame()
			syn[11] = 2 // the sender's hardware address
			frame := r.answer(t, syn)
			if (frame != nil) != able {
				t.Fatalf("%s %v: answered with %x", f.name, row, frame)
			} else if !able {
				continue
			}
			answer := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default)
			tcp, ip := answer.TransportLayer().(*layers.TCP), answer.NetworkLayer()
			must.Succeed(t, tcp.SetNetworkLayerForChecksum(ip))
			err, mismatches := answer.VerifyChecksums()
			must.Succeed(t, err)
			tagsEnd := 14 + 4*row.tags
			granted := slices.DeleteFunc(tcp.Options, func(o layers.TCPOption) bool { return o.OptionType == layers.TCPOptionKindNop })
			if len(mismatches) > 0 || !bytes.Equal(frame[:tagsEnd], slices.Concat(syn[6:12], syn[:6], syn[12:tagsEnd])) ||
				ip.NetworkFlow().String() != f.server.String()+"->"+f.client.String() ||
				tcp.SrcPort != cookiePort || tcp.DstPort != 5000 || !tcp.SYN || !tcp.ACK || tcp.Ack != 42 || len(tcp.Payload) > 0 ||
				!slices.EqualFunc(granted, row.granted, func(a, b layers.TCPOption) bool { return a.OptionType == b.OptionType }) {
				t.Errorf("%s %v: bad checksums %v in %v", f.name, row, mismatches, answer)
			}
		}
	}
}

func TestASysctlThatWouldBreakCookiesTurnsThemOff(t *testing.T) {
	r := newCookieRig(t)
	able := r.applyCookies(t, cookiePolicy(CookiesAlways))
	setSysctl(t, r.host, "net.ipv4.tcp_syncookies", "0")
	must.Succeed(t, r.apply(cookiePolicy(CookiesAlways)))
	if err := r.CookieProblem(); able && !strings.Contains(fmt.Sprint(err), "net.ipv4.tcp_syncookies") {
		t.Errorf("the problem is %v", err)
	}
	if r.answer(t, synFrom(ipv4.client, cookiePort)) != nil {
		t.Error("a SYN was answered")
	}
	must.Succeed(t, r.apply(cookiePolicy(CookiesNever)))
	must.Succeed(t, r.CookieProblem())
}
