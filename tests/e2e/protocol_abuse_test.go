package e2e_test

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// offence is one connection's worth of abuse.
type offence struct {
	name, counter string
	port          uint16 // chooses the listener in startAbusable
	flood         bool
	bytes         []byte
}

const (
	plainPort     = 80
	impatientPort = 81
	securePort    = 443
)

var offences = []offence{
	{"slow HTTP1 headers", "slow_headers", impatientPort, false, []byte("GET / HTTP/1.1\r\nHost: a")},
	{"slow HTTP2 headers", "slow_headers", impatientPort, false, http2Frames(1, func(f *http2.Framer, _ uint32) {
		openPost(f, 1, false)
	})},
	{"a failed handshake", "failed_handshakes", securePort, false, []byte("\x16\x03\x01\x00\x04\x01\x00\x00\x00")},
	{"a malformed request", "malformed_requests", plainPort, false, []byte("GET / HTTP/1.1\r\nHost : a\r\n\r\n")},
	{"data on no stream", "http2_protocol", plainPort, false, http2Frames(1, func(f *http2.Framer, _ uint32) {
		_ = f.WriteRawFrame(http2.FrameData, 0, 0, []byte("data"))
	})},
	{"rapid resets", "http2_resets", plainPort, true, http2Frames(floodLength, func(f *http2.Framer, i uint32) {
		openPost(f, 2*i+1, true)
		_ = f.WriteRSTStream(2*i+1, http2.ErrCodeCancel)
	})},
	{"pings", "http2_pings", plainPort, true, http2Frames(floodLength, func(f *http2.Framer, _ uint32) {
		_ = f.WritePing(false, [8]byte{})
	})},
	{"settings", "http2_settings", plainPort, true, http2Frames(floodLength, func(f *http2.Framer, _ uint32) {
		_ = f.WriteSettings()
	})},
	{"empty frames", "http2_empty_frames", plainPort, true, http2Frames(floodLength, func(f *http2.Framer, i uint32) {
		if i == 0 {
			openPost(f, 1, true)
		}
		_ = f.WriteData(1, false, nil)
	})},
	{"continuations", "http2_continuations", plainPort, true, http2Frames(floodLength, func(f *http2.Framer, i uint32) {
		if i == 0 {
			openPost(f, 1, false)
		}
		_ = f.WriteContinuation(1, false, nil)
	})},
}

// floodLength is well over every threshold.
const floodLength = 20_000

// http2Frames is a client's preface and so many steps. They write to memory, which cannot fail.
func http2Frames(count uint32, step func(*http2.Framer, uint32)) []byte {
	wire := bytes.NewBufferString(http2.ClientPreface)
	framer := http2.NewFramer(wire, nil)
	_ = framer.WriteSettings()
	for i := range count {
		step(framer, i)
	}
	return wire.Bytes()
}

func openPost(f *http2.Framer, stream uint32, endHeaders bool) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, field := range [][2]string{{":method", "POST"}, {":scheme", "http"}, {":authority", "a"}, {":path", "/"}} {
		_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true})
	}
	_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: endHeaders})
}

// commit sends the offence, and returns once the appliance has ended the connection.
func (o offence) commit(t *testing.T, from rig.Host, address string) {
	t.Helper()
	conn := from.Connect(address, nil)
	defer conn.Close()
	must.Succeed(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	go conn.Write(o.bytes) //nolint:errcheck // The appliance may close before the end.
	if _, err := io.Copy(io.Discard, conn); rig.IsTimeout(err) {
		t.Fatalf("after %s, the connection stays open", o.name)
	}
}

// startAbusable starts an appliance with a listener for each of the offences' ports.
func startAbusable(t *testing.T, host rig.Host, address func(port uint16) string, settings string) *rig.Appliance {
	t.Helper()
	origin := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		hello(w, r)
	})
	return host.Cutwater(`
%[1]s
listeners:
  - {address: "%[2]s", routes: [{proxy: "http://%[6]s"}]}
  - {address: "%[3]s", timeouts: {header: 300ms}, routes: [{proxy: "http://%[6]s"}]}
  - {address: "%[4]s", tls: %[5]s, routes: [{proxy: "http://%[6]s"}]}
`, settings, address(plainPort), address(impatientPort), address(securePort), rig.NewCertificate(t).YAML(), origin)
}

// awaitAbuse waits until the counters are these, and all others zero.
func awaitAbuse(t *testing.T, appliance *rig.Appliance, want map[string]uint64) {
	t.Helper()
	var got map[string]uint64
	defer func() {
		if t.Failed() {
			t.Logf("the counters are %v, want %v", got, want)
		}
	}()
	must.Eventually(t, "the abuse to be counted", func() bool {
		got = appliance.Stats().Abuse
		maps.DeleteFunc(got, func(_ string, count uint64) bool { return count == 0 })
		return maps.Equal(got, want)
	})
}

func TestAbuseIsCountedByNameWhileOthersAreServedAndNobodyIsBanned(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host := rig.Loopback(t)
		addresses := map[uint16]string{plainPort: rig.FreeAddress(), impatientPort: rig.FreeAddress(), securePort: rig.FreeAddress()}
		appliance := startAbusable(t, host, func(port uint16) string { return addresses[port] }, "engine: {driver: "+driver+", workers: 1}")
		offender := host.From(netip.MustParseAddr("127.0.0.77"))
		innocent := rig.H2C.Connect(t, addresses[plainPort], rig.Certificate{})
		stop := repeat(t, func() error {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://a/", nil)
			if err != nil {
				return err
			}
			return check("hello")(rig.Whole(innocent.RoundTrip(request)))
		})

		want := map[string]uint64{}
		for _, o := range offences {
			times := uint64(1)
			if o.counter == "malformed_requests" {
				times = 25 // more than the default of ban_after
			}
			for range times {
				o.commit(t, offender, addresses[o.port])
			}
			want[o.counter] += times
			awaitAbuse(t, appliance, want)
		}
		stop()
		wantBody(t, offender, addresses[plainPort], "hello")
		if bans := appliance.Bans(); len(bans) > 0 {
			t.Errorf("nothing asked for these bans: %+v", bans)
		}
	})
}

func TestThirdOffenceOrFirstFloodIsBannedInXDP(t *testing.T) {
	t.Parallel()
	for i, o := range offences {
		t.Run(o.name, func(t *testing.T) {
			t.Parallel()
			e := newEdge(t, []family{ipv4, ipv6}[i%2])
			appliance := startAbusable(t, e.server, e.port, "interfaces: [{name: lab0, mode: native}]\nfirewall: {abuse: {ban: 10m, ban_after: 3}}")
			if !o.flood {
				o.commit(t, e.client, e.port(o.port))
				o.commit(t, e.client, e.port(o.port))
				awaitAbuse(t, appliance, map[string]uint64{o.counter: 2})
				if bans := appliance.Bans(); len(bans) > 0 {
					t.Fatalf("two offences earned %+v", bans)
				}
				wantBody(t, e.client, e.port(plainPort), "hello")
			}
			// XDP may cut this connection off before its end is seen.
			go e.client.Connect(e.port(o.port), nil).Write(o.bytes) //nolint:errcheck // It ends with the test.
			must.Eventually(t, "a ban", func() bool { return len(appliance.Bans()) > 0 })

			ban, source := onlyBan(t, appliance), netip.PrefixFrom(e.family.client, e.family.automaticBits).Masked()
			if ban.Prefix != source.String() || ban.Origin != "abuse" || ban.Scope != "service" || ban.Expires == nil || time.Until(*ban.Expires).Round(5*time.Minute) != 10*time.Minute {
				t.Errorf("the ban is %+v", ban)
			}
			wantDropped(t, appliance, e.client, e.port(plainPort))
			wantBody(t, e.bystander, e.port(plainPort), "hello")
		})
	}
}
