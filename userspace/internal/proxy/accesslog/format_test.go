package accesslog

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
)

func fullEntry() Entry {
	return Entry{
		Start: time.Date(2026, 3, 4, 5, 6, 7, 891e6, time.FixedZone("", -90*60)), Duration: 1500 * time.Millisecond,
		Client: netip.MustParseAddr("2001:db8::1"), User: []byte("ann"),
		Method: "GET", Target: []byte("/a?token=1"), Host: []byte("app.test"), Version: message.HTTP2,
		Referer: []byte("https://app.test/?token=2&b"), UserAgent: []byte("é \"\\\n\x7f\xff"), RequestID: []byte("f00d"), TLS: &tls.ConnectionState{Version: tls.VersionTLS13},
		Status: 200, BytesSent: 12, BytesReceived: 3,
		Listener: "web", Route: "api", Upstream: "app", Server: "198.18.0.2:80",
		UpstreamStatus: 201, ConnectTime: 250 * time.Microsecond, HeadTime: time.Second,
	}
}

func TestLinesOfBothFormats(t *testing.T) {
	full, secrets := fullEntry(), secretNames{"token"}
	bare := Entry{Start: full.Start, Status: 400, UserAgent: []byte{}}
	for want, got := range map[string][]byte{
		`2001:db8::1 - ann [04/Mar/2026:05:06:09 -0130] "GET /a?token=REDACTED HTTP/2.0" 200 12 ` +
			`"https://app.test/?token=REDACTED&b" "\xC3\xA9 \x22\x5C\x0A\x7F\xFF"`: appendCombined(nil, &full, secrets, new(stamp)),
		`unix: - - [04/Mar/2026:05:06:07 -0130] "-" 400 0 "-" ""`: appendCombined(nil, &bare, secrets, new(stamp)),
		`{"time":"2026-03-04T05:06:07.891-01:30","client":"2001:db8::1","user":"ann","method":"GET","host":"app.test",` +
			`"target":"/a?token=REDACTED","protocol":"HTTP/2.0","status":200,"bytes_sent":12,"bytes_received":3,"duration":1.500000,` +
			`"referer":"https://app.test/?token=REDACTED&b","user_agent":"é \"\\\u000A\u007F` + "\ufffd" + `","request_id":"f00d","tls":"TLS 1.3",` +
			`"listener":"web","route":"api","upstream":"app","server":"198.18.0.2:80",` +
			`"upstream_status":201,"upstream_connect":0.000250,"upstream_head":1.000000}`: appendJSON(nil, &full, secrets, new(stamp)),
		`{"time":"2026-03-04T05:06:07.891-01:30","status":400,"bytes_sent":0,"bytes_received":0,"duration":0.000000}`: appendJSON(nil, &bare, secrets, new(stamp)),
	} {
		if string(got) != want+"\n" {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
}

func TestTimesReadAsTheStandardLibraryWritesThem(t *testing.T) {
	zones := []*time.Location{time.UTC, time.FixedZone("", 3600), time.FixedZone("", -90*60)}
	rapid.Check(t, func(t *rapid.T) {
		moment, last := fullEntry().Start, new(stamp)
		for _, step := range rapid.SliceOf(rapid.Int64Range(-2e9, 2e9)).Draw(t, "steps") {
			moment = moment.Add(time.Duration(step)).In(rapid.SampledFrom(zones).Draw(t, "zone"))
			if got, want := appendTime(nil, moment, last), moment.Format("2006-01-02T15:04:05.000Z07:00"); string(got) != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
		d := time.Duration(rapid.Int64Range(0, 1e15).Draw(t, "duration") | 1) // never halfway between two microseconds
		if got, want := appendSeconds(nil, "d", d), fmt.Sprintf(`,"d":%.6f`, d.Seconds()); string(got) != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}

func redact(url string, names ...string) string {
	return string(secretNames(names).appendRedacted(nil, []byte(url), appendHexEscaped))
}

func TestRedactionHidesTheNamedValuesAlone(t *testing.T) {
	for url, want := range map[string]string{
		"/?token=s":                   "/?token=X",
		"/?a=1&token=s&b=2&token=s":   "/?a=1&token=X&b=2&token=X",
		"/?ToKen=s&%74oke%6E=s":       "/?ToKen=X&%74oke%6E=X",
		"/?a=1;token=s;s#s&b":         "/?a=1;token=X&b",
		"/?token[]=s&token%5Ba%5D=s":  "/?token[X&token%5BX",
		"/#token=s":                   "/#token=X",
		"/?next=/b?token=s&c":         "/?next=/b?token=X&c",
		"/?next=%2Fb%3Ftoken%3Ds&c":   "/?next=%2Fb%3Ftoken%3DX&c",
		"/?api+key=s&api%20key=s":     "/?api+key=X&api%20key=X",
		"/?%&token=s%":                "/?%&token=X",
		"/token=a?tokens=b&atoken=c":  "/token=a?tokens=b&atoken=c",
		"/?a=token=b&token&tok&token": "/?a=token=b&token&tok&token",
	} {
		if got := redact(url, "token", "API key"); got != strings.ReplaceAll(want, "X", redacted) {
			t.Errorf("%s became %s, want %s", url, got, want)
		}
	}
}

func TestNoSpellingOfANameLetsItsValueThrough(t *testing.T) {
	noise := rapid.StringMatching(`[a-c%&;=?#\[3]{0,12}`)
	rapid.Check(t, func(t *rapid.T) {
		name, spelled := rapid.StringMatching(`[a-z_]{1,8}`).Draw(t, "name"), ""
		for _, r := range name {
			r = rapid.SampledFrom([]rune{r, unicode.ToUpper(r)}).Draw(t, "case")
			spelled += fmt.Sprintf(rapid.SampledFrom([]string{"%c", "%%%x", "%%%X"}).Draw(t, "encoding"), r)
		}
		url := "/?" + noise.Draw(t, "before") + "&" + spelled + "=!" + noise.Draw(t, "after")
		if got := redact(url, name); strings.Contains(got, "!") {
			t.Fatalf("%s became %s", url, got)
		}
	})
}

var combinedLine = regexp.MustCompile(`^\S+ - [ !#-~]+ \[[^]]+\] "[ !#-~]*" 200 12 "[ !#-~]*" "[ !#-~]*"\n$`)

func checkStaysText(t rapid.TB, text []byte) {
	e := fullEntry()
	e.User, e.Method, e.Target, e.Host, e.Referer, e.UserAgent, e.Route = text, string(text), text, text, text, text, string(text)
	if line := appendCombined(nil, &e, secretNames{"token"}, new(stamp)); !combinedLine.Match(line) {
		t.Fatalf("not a combined line: %q", line)
	}
	line := appendJSON(nil, &e, secretNames{"token"}, new(stamp))
	var decoded struct{ Host string }
	if err := json.Unmarshal(line, &decoded); err != nil || decoded.Host != string([]rune(string(text))) {
		t.Fatalf("%q gave %q, %v", line, decoded.Host, err)
	}
	if !utf8.Valid(line) || strings.IndexFunc(string(line), unicode.IsControl) != len(line)-1 {
		t.Fatalf("not one line of text: %q", line)
	}
}

func TestClientTextStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkStaysText(t, rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		checkStaysText(t, []byte(rapid.String().Draw(t, "string")))
	})
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("/?a=\"\x1b\u009b\u202e\xc3&%74oken[=1"))
	f.Fuzz(func(t *testing.T, text []byte) { checkStaysText(t, text) })
}

func TestFormattingDoesNotAllocate(t *testing.T) {
	e, buffer, secrets := fullEntry(), make([]byte, 0, 4096), secretNames{"token"}
	e.Route = strings.Repeat("long", 50)
	if n := testing.AllocsPerRun(100, func() {
		onStack := e
		appendJSON(appendCombined(buffer, &onStack, secrets, new(stamp)), &onStack, secrets, new(stamp))
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
