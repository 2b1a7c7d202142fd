package web

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
)

type failer interface{ Fatalf(string, ...any) }

var (
	separators = regexp.MustCompile(`[/\\]+`)
	plainDots  = regexp.MustCompile(`/(\./)*\.(/|$)`)
	dotSegment = regexp.MustCompile(`/\.\.?(/|;|$)`)
)

// checkPath compares the normaliser with net/url and regular expressions, and prefix edits with both.
func checkPath(t failer, rest string) {
	path, _ := splitTarget([]byte("/" + rest))
	decoded, err := url.PathUnescape(plainDots.ReplaceAllString(string(path), "/"))
	want := separators.ReplaceAllString(decoded, "/")
	refuse := err != nil || slices.Contains(path, '#') || strings.Contains(want, "\x00") || dotSegment.MatchString(want)
	got, err := appendNormalPath(nil, path)
	if refuse != (err != nil) || !refuse && string(got) != want {
		t.Fatalf("%q gives %q, %v; want %q, refused: %v", path, got, err, want, refuse)
	}
	if refuse {
		return
	}
	segments := strings.Split(want[1:], "/")
	for strip := range segments {
		edited := appendEditedTarget(nil, path, strip, "/new")
		got, err := appendNormalPath(nil, edited)
		if want := "/new/" + strings.Join(segments[strip:], "/"); err != nil || string(got) != want {
			t.Fatalf("%q less %d segments is %q, %v; want %q", path, strip, edited, err, want)
		}
	}
}

func TestPathsNormaliseAsTheReferenceDoes(t *testing.T) {
	piece := rapid.SampledFrom([]string{"/", "/", "\\", ".", "a", "b", "%2e", "%2E", "%2f", "%5C", "%25", "%", "%00", ";", "%3f", "#", "é"})
	rapid.Check(t, func(t *rapid.T) { checkPath(t, strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")) })
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"", "a//b/", "%2e%2e/", `a\..;x`, "a%2F%2fb?%", "./a/././b/.", "%4"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) { checkPath(t, rest) })
}

const trustedHop = "198.19.0.9"

func clientOf(values ...string) string {
	var header message.Header
	for _, value := range values {
		header.Add("x-forwarded-for", value)
		header.Add("Via", "198.18.9.9")
	}
	return cmp.Or(forwardedClient(header.Fields, forwardedFor, &testSources{}), netip.MustParseAddr(trustedHop)).String()
}

func TestSpellingsOfForwardedHops(t *testing.T) {
	for value, want := range map[string]string{
		"":                                trustedHop,
		"198.18.0.1:80":                   "198.18.0.1",
		"[2001:db8::1]:80":                "2001:db8::1",
		"[2001:db8::1]":                   "2001:db8::1",
		"2001:db8::1%eth0":                "2001:db8::1",
		"::ffff:198.18.0.1":               "198.18.0.1",
		"198.18.0.1 ,\t, 198.19.0.1,":     "198.18.0.1",
		"198.19.0.1, 198.19.0.2":          "198.19.0.1",
		"198.18.0.1, unknown, 198.19.0.1": "198.19.0.1",
	} {
		expect(t, value, clientOf(value), want)
	}
}

// checkForgery shows that nothing a client writes outweighs the hop that a trusted proxy appends.
func checkForgery(t failer, forged, client string) {
	if _, err := netip.ParseAddr(clientOf(forged)); err != nil {
		t.Fatalf("%q gives no client", forged)
	}
	for _, got := range []string{clientOf(forged + ", " + client + ", " + trustedHop), clientOf(forged, client, trustedHop)} {
		if got != client {
			t.Fatalf("after %q the client is %s, want %s", forged, got, client)
		}
	}
	var header message.Header
	header.Add("forwarded", forged+`, proto=https; For="[`+client+`]:80", for=`+trustedHop+";by=198.18.9.9")
	if got := forwardedClient(header.Fields, forwarded, &testSources{}).String(); got != client {
		t.Fatalf("after %q Forwarded names %s, want %s", forged, got, client)
	}
}

func TestAClientCannotForgeItsAddress(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		forged := rapid.StringMatching(`(198\.1[89]\.0\.1|2001:db8::|[\[\]:,%"; ]|80|for=)*`).Draw(t, "forged")
		checkForgery(t, forged, rapid.StringMatching(`198\.18\.0\.[1-9]|2001:db8::[1-9a-f]`).Draw(t, "client"))
	})
}

func FuzzForwardedFor(f *testing.F) {
	for _, seed := range []string{"", "198.18.0.2:80, [", "[::1%a]:1,,", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, forged string) { checkForgery(t, forged, "198.18.0.1") })
}
