package explain

import (
	"bufio"
	"net/netip"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestAQuestionIsSpelledAsAClientWouldSendIt(t *testing.T) {
	for _, test := range []struct{ url, method, header, want string }{
		{url: "http://a.test", want: "GET / HTTP/1.1|Host: a.test||"},
		{url: "HTTPS://a.test:8443?q#part", want: "GET /?q HTTP/1.1|Host: a.test:8443||"},
		{url: "http://[::1]//a/../%zz", method: "PUT", header: "A: b, c", want: "PUT //a/../%zz HTTP/1.1|Host: [::1]|A: b, c||"},
		{url: "http://a.test/", header: "host: b.test", want: "GET / HTTP/1.1|host: b.test||"},
		{url: "https://a.test", method: "CONNECT", want: "CONNECT a.test:443 HTTP/1.1|Host: a.test||"},
		{url: "a.test/path", want: "is not a URL"},
		{url: "ftp://a.test/", want: "is not a URL"},
		{url: "http:///path", want: "is not a URL"},
		{url: "http://u:p@a.test/", want: "names a user"},
		{url: "http://a.test:65536/", want: "is not from 1 to 65535"},
		{url: "http://a.test/a b", want: "percent-encode"},
		{url: "http://a.test/", method: "GET /", want: "is not a method"},
		{url: "http://a.test/", header: "A", want: "is not a header"},
		{url: "http://a.test/", header: "A: b\r\nC: d", want: "is not a header"},
		{url: "http://a.test/" + strings.Repeat("a", maxHead), want: "the limit is 262144"},
	} {
		question := report.RequestQuestion{URL: test.url, Method: test.method}
		if test.header != "" {
			question.Headers = []string{test.header}
		}
		r, err := parse(question)
		if err != nil && !strings.Contains(err.Error(), test.want) || err == nil && strings.ReplaceAll(r.head, "\r\n", "|") != test.want {
			t.Errorf("%.40s: got %q, %v, want %q", test.url, r.head, err, test.want)
		}
	}
}

// checkFraming holds that no question can add a line to the head, or a word to its first.
func checkFraming(t interface{ Fatalf(string, ...any) }, url, method, header string) {
	r, err := parse(report.RequestQuestion{URL: url, Method: method, Headers: []string{header}})
	if err != nil {
		return
	}
	line, _ := textproto.NewReader(bufio.NewReader(strings.NewReader(r.head))).ReadLine()
	if strings.Count(line, " ") != 2 || strings.Count(r.head, "\n") > 4 || strings.Index(r.head, "\r\n\r\n") != len(r.head)-4 || r.port == 0 {
		t.Fatalf("got %+v", r)
	}
}

func TestAQuestionMakesOneRequest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[a-c:/?#@%0-9]{0,6}[ \r\n]?[a-c]?`)
		checkFraming(t, "http://a"+text.Draw(t, "url"), text.Draw(t, "method"), "A:"+text.Draw(t, "header"))
	})
}

func FuzzParse(f *testing.F) {
	f.Add("https://a.test:8443/a?b#c", "POST", "Host: b")
	f.Fuzz(func(t *testing.T, url, method, header string) { checkFraming(t, url, method, header) })
}

func TestAURLLeadsToTheListenerThatTheKernelWouldChoose(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cutwater.yaml")
	must.Succeed(t, os.WriteFile(file, []byte(`listeners:
  - {name: one, address: "198.18.0.1:80", routes: [{respond: {status: 200}}]}
  - {name: two, address: "198.18.0.2:80", routes: [{respond: {status: 200}}]}
  - {name: all, address: ":8080", also: "198.18.1.0/24:9000-9009", routes: [{respond: {status: 200}}]}
`), 0o600))
	c := must.Get(config.Load(file, config.Options{}))
	for _, test := range []struct {
		source, url, to string
		port            uint16
		want            string
		wantPort        uint16
		noted           bool
	}{
		{"240.0.0.1", "http://a.test", "", 0, "one", 80, false},
		{"240.0.0.1", "http://a.test", "198.18.0.2", 0, "two", 80, false},
		{"240.0.0.1", "http://198.18.0.2", "", 0, "two", 80, false},
		{"240.0.0.1", "http://198.18.9.9", "", 0, "one", 80, false},
		{"240.0.0.1", "http://a.test:8080", "", 0, "all", 8080, false},
		{"240.0.0.1", "http://a.test:81", "", 8080, "all", 8080, false},
		{"240.0.0.1", "http://a.test:9001", "", 0, "all", 9001, false},
		{"240.0.0.1", "http://a.test:9001", "198.18.2.1", 0, "", 9001, true},
		{"240.0.0.1", "http://a.test:81", "", 0, "", 81, true},
		{"240.0.0.1", "https://a.test", "", 0, "one", 80, true},
		{"2001:db8::1", "http://a.test:8080", "", 0, "all", 8080, false},
		{"2001:db8::1", "http://a.test", "", 0, "one", 80, true},
	} {
		flow := report.Flow{Source: netip.MustParseAddr(test.source), Port: test.port}
		flow.To, _ = netip.ParseAddr(test.to)
		listener, note := aim(c, &flow, must.Get(parse(report.RequestQuestion{URL: test.url})))
		got := ""
		if listener != nil {
			got = listener.Name
		}
		if got != test.want || flow.Port != test.wantPort || (note != "") != test.noted {
			t.Errorf("%+v: got %q on port %d, with the note %q", test, got, flow.Port, note)
		}
	}
}
