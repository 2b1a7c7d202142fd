package accesslog

import (
	"encoding/json"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func templateOf(format, text string) *Template {
	file := "access_log: {path: /log, redact: token, format: " + format + ", template: " + strconv.Quote(text) + "}"
	return newTemplate(must.Get(config.Parse(config.Sources{Main: "c", Files: map[string][]byte{"c": []byte(file)}})).AccessLog)
}

// valuesOf has the same text for all that the template asks of a router.
func valuesOf(template *Template, text string) *Values {
	values := new(Values)
	values.Reset(template)
	for stage := range stages {
		values.Gather(stage, func(b []byte, _ config.Part) []byte { return append(b, text...) })
	}
	return values
}

func lineOf(template *Template, e Entry) string {
	return strings.TrimSuffix(string(template.appendLine(nil, &e, new(workspace))), "\n")
}

func TestATemplateCanSpellTheCombinedFormat(t *testing.T) {
	template := templateOf("combined", `{client} - {user} [{time_local}] "{request}" {status} {bytes_sent} "{referer}" "{user_agent}"`)
	for _, e := range []Entry{fullEntry(), {Status: 400}, {Stream: "TCP", Host: []byte("db.test"), Status: 200}, {Stream: "RPC", Method: "7", Status: 200}} {
		if got, want := lineOf(template, e)+"\n", string(appendCombined(nil, &e, template.secrets, new(stamp))); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
}

func TestATemplateHasEachMemberOfTheJSON(t *testing.T) {
	e := fullEntry()
	e.Destination = netip.MustParseAddrPort("[2001:db8::2]:443")
	var members map[string]json.RawMessage
	must.Succeed(t, json.Unmarshal(appendJSON(nil, &e, secretNames{"token"}, new(stamp)), &members))
	delete(members, "host") // the router gives that
	for name, value := range members {
		if got, want := lineOf(templateOf("json", "{"+name+"}"), e), strings.Trim(string(value), `"`); got != want {
			t.Errorf("{%s} is %s, want %s", name, got, want)
		}
	}
	for _, name := range config.LogPlaceholders {
		if facts[name] == noFact {
			t.Errorf("{%s} has no value", name)
		}
	}
}

func TestValuesAreRedactedAndEscapedForTheirPlace(t *testing.T) {
	for _, row := range []struct{ template, target, value, want string }{
		{"{uri} {query} {path}{?query}", "/?token=s&a", "", "/?token=REDACTED&a token=REDACTED&a /?token=REDACTED&a"},
		{"{query.Token} {query.token} {query.a} {query.b}", "/?Token=s&a=%2F?token=s%26t&b=x+y", "", `REDACTED - /?token=REDACTED x\x20y`},
		{"{current_query}", "/", "token=s", "token=REDACTED"},
		{"{?current_query} {header.A} {response_header.A} {cookie.a} {auth.A}", "/", "?token=s", strings.TrimSpace(strings.Repeat("?token=REDACTED ", 5))},
		{"{path}{?query} {query} {header.A}", "/", "", "/ - -"},
		{`{header.A} "{header.A}" '{header.A}' [{header.A}]`, "/", `a ']|`, `a\x20']| "a ']|" 'a \x27]|' [a '\x5D|]`},
		{"{header.A}|{request}|{time_local}", "/|", "a |", `a \x7C|GET /\x7C HTTP/2.0|04/Mar/2026:05:06:09 -0130`},
		{"{time_iso8601} {request_time} {unix_time} {tls_version}", "/", "", "2026-03-04T05:06:09-01:30 1.500 1772606169.391 TLSv1.3"},
	} {
		template, e := templateOf("combined", row.template), fullEntry()
		e.Target, e.Values = []byte(row.target), valuesOf(template, row.value)
		if got := lineOf(template, e); got != row.want {
			t.Errorf("%s gave\n%s\nwant\n%s", row.template, got, row.want)
		}
	}
}

func TestALineHasTheTemplateInForceWhenItIsWritten(t *testing.T) {
	e := fullEntry()
	e.Values = valuesOf(templateOf("combined", "{header.A}"), "a")
	kept := e.Clone()
	e.Values.Reset(e.Values.template)
	if got := lineOf(templateOf("combined", "{header.B} {header.A} {status}"), *kept); got != "- a 200" {
		t.Errorf("got %s", got)
	}
}

var (
	spacedTemplate = templateOf("combined", "{header.A} {query.a} {user_agent}\t{host} {uri}|{user}")
	jsonTemplate   = templateOf("json", `{{"a":"{header.A}","b":"{query.a}","c":"{request}"}`)
)

func checkNoFieldIsForged(t interface{ Fatalf(string, ...any) }, text string) {
	e := Entry{Method: "GET", Target: []byte("/?a=" + text), UserAgent: []byte(text), User: []byte(text), Values: valuesOf(spacedTemplate, text)}
	line := lineOf(spacedTemplate, e)
	if len(strings.Fields(line)) != 5 || strings.Count(line, "|") != 1 || strings.ContainsAny(line, "\"\r\n\x1b") {
		t.Fatalf("%q gave %q", text, line)
	}
	var members map[string]string
	line = lineOf(jsonTemplate, e)
	if err := json.Unmarshal([]byte(line), &members); err != nil || len(members) != 3 || strings.ContainsAny(line, "\r\n\x1b") {
		t.Fatalf("%q gave %q (%v)", text, line, err)
	}
}

func TestNoTextForgesAFieldOfATemplate(t *testing.T) {
	pieces := rapid.SliceOf(rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{" ", "|", "\t", "\n", `"`, `\`, "%0A", "+", "\xff", "?token=", "&"})))
	rapid.Check(t, func(t *rapid.T) { checkNoFieldIsForged(t, strings.Join(pieces.Draw(t, "text"), "")) })
}

func FuzzTemplateValues(f *testing.F) {
	f.Add("a b|\"%0A?token=s")
	f.Fuzz(func(t *testing.T, text string) { checkNoFieldIsForged(t, text) })
}
