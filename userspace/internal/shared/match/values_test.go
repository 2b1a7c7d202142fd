package match

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
)

// requestFor takes a target, and header lines such as "Cookie: a=1".
func requestFor(target string, lines ...string) *Request {
	path, query, _ := strings.Cut(target, "?")
	r := &Request{Path: []byte(path), Method: "GET", URI: []byte(target), Query: []byte(query), Message: new(message.Request)}
	for _, line := range lines {
		switch name, value, _ := strings.Cut(line, ": "); name {
		case "Host":
			r.Message.Host = []byte(value)
		case "Upgrade":
			r.Message.Upgrade = []byte(value)
		default:
			r.Message.Header.Add(name, value)
		}
	}
	return r
}

// peerNamed has a verified certificate with these common names, in the order of their encoding.
func peerNamed(names ...string) *message.Peer {
	var subject pkix.RDNSequence
	for _, name := range names {
		subject = append(subject, pkix.RelativeDistinguishedNameSET{{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: name}})
	}
	encoded, _ := asn1.Marshal(subject)
	chain := []*x509.Certificate{{RawSubject: encoded}}
	return &message.Peer{TLS: &tls.ConnectionState{PeerCertificates: chain, VerifiedChains: [][]*x509.Certificate{chain}}}
}

func texts(list ...string) Values { return Values{Texts: list} }

func with(part Part, name string, v Values) Set { return Set{Contents: []Content{{part, name, v}}} }

func TestValues(t *testing.T) {
	header := func(name string, v Values) Set { return with(Field, name, v) }
	cookie := func(v Values) Set { return with(Cookie, "a", v) }
	query := func(v Values) Set { return with(Parameter, "a", v) }
	except := func(s Set) Set { return Set{Not: []Set{s}} }
	for _, c := range []struct {
		set            Set
		request        *Request
		holds, refuses bool
	}{
		{header("x-a", texts("b")), requestFor("/", "X-A: c", "x-A: b"), true, true},
		{header("x-a", texts("b")), requestFor("/", "X-A: B"), false, false},
		{header("x-a", texts("b")), requestFor("/", "X_A: b"), false, true},
		{header("x-a", Values{Present: true}), requestFor("/", "X-A: "), true, true},
		{header("x-a", Values{Regexps: []string{"^$"}}), requestFor("/"), false, false},
		{header("x-a", Values{Absent: true}), requestFor("/", "X_A: b"), true, true},
		{header("host", texts("A.test:81")), requestFor("/", "Host: A.test:81"), true, true},
		{header("upgrade", texts("websocket")), requestFor("/", "Upgrade: websocket"), true, true},
		{header("upgrade", Values{Absent: true}), requestFor("/"), true, true},
		{cookie(texts("b")), requestFor("/", "Cookie: x=y", "Cookie: a=c; a=b"), true, true},
		{cookie(texts("b")), requestFor("/", "Cookie: aa=b; A=b; x=a=b"), false, false},
		{cookie(texts("b")), requestFor("/", "Cookie: a=%62"), false, true},
		{query(texts("b c")), requestFor("/?a=x&%61=b+%63"), true, true},
		{query(texts("b")), requestFor("/?a=%2562&x=1%26a=b"), false, false},
		{query(texts("b")), requestFor("/?x=1;a=b"), false, true},
		{query(Values{Present: true}), requestFor("/?a=%62"), true, true},
		{query(texts("")), requestFor("/?a"), true, true},
		{query(Values{Regexps: []string{"^x.*y$"}}), requestFor("/?a=x%0Ay"), true, true},
		{except(query(texts("b", "c"))), requestFor("/?a=b&a=c"), false, false},
		{except(query(texts("b"))), requestFor("/?a=b&a=c"), false, true},
		{except(query(texts("b"))), requestFor("/?a=b&x=1;a=c"), false, true},
		{except(query(Values{Absent: true})), requestFor("/?x=1;a=c"), false, true},
		{except(header("x-a", texts("b"))), requestFor("/", "X-A: b", "X_A: c"), false, true},
		{except(cookie(texts("b%20+"))), requestFor("/", "Cookie: a=b%20+"), false, false},
		{except(except(query(texts("b")))), requestFor("/?a=b&a=c"), true, true},
		{with(URI, "", texts("/a?b")), requestFor("/a?%62"), false, false},
		{with(QueryString, "", texts("%62")), requestFor("/a?%62"), true, true},
		{with(QueryString, "", Values{Present: true}), requestFor("/a?"), false, false},
		{with(QueryString, "", Values{Absent: true}), requestFor("/a"), true, true},
	} {
		if holds, refuses := c.set.Compile().Holds(c.request), c.set.CompileRefusal().Holds(c.request); holds != c.holds || refuses != c.refuses {
			t.Errorf("%s for %s with %q: holds %t, refuses %t", c.set.Compile().Label(), c.request.URI, c.request.Message.Header.Fields, holds, refuses)
		}
	}
}

func TestOnlyAVerifiedCertificateHasASubject(t *testing.T) {
	conditions, r := with(ClientCert, "", texts(`CN=b\,c,CN=a`)).Compile(), requestFor("/")
	r.Message.Peer = peerNamed("a", "b,c")
	if !conditions.Holds(r) {
		t.Errorf("the subject is %s", Subject(r.Message.Peer.TLS.PeerCertificates[0]))
	}
	r.Message.Peer.TLS.VerifiedChains = nil
	if conditions.Holds(r) {
		t.Error("an unverified certificate matches")
	}
}

func TestAParameterIsFoundHoweverItIsEncoded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringOfN(rapid.SampledFrom([]rune("ab &=+%;é")), 1, 3, -1)
		sent := url.Values(rapid.MapOf(word, rapid.SliceOfN(word, 1, 3)).Draw(t, "sent"))
		name, value := word.Draw(t, "name"), word.Draw(t, "value")
		if rapid.Bool().Draw(t, "is sent") {
			sent.Add(name, value)
		}
		got := with(Parameter, name, texts(value)).Compile().Holds(requestFor("/?" + sent.Encode()))
		if got != slices.Contains(sent[name], value) {
			t.Fatalf("got %t", got)
		}
	})
}

var sampleValues = []Values{
	texts("1"), texts("2"), texts("1", "2"), texts(""), {Regexps: []string{"1"}}, {Regexps: []string{"^$"}},
	{Present: true}, {Absent: true}, {Texts: []string{"1"}, Absent: true}, {Present: true, Absent: true},
}

// valueSets has each sample in each kind of place, plain and negated.
func valueSets() (sets []Set) {
	for _, v := range sampleValues {
		sets = append(sets, with(Parameter, "a", v), with(Field, "host", v), with(QueryString, "", v))
	}
	for _, set := range sets {
		sets = append(sets, Set{Not: []Set{set}}, Set{Not: []Set{{Not: []Set{set}}}})
	}
	return sets
}

func TestWhatComparisonsClaimOfValuesHoldsInEveryStance(t *testing.T) {
	var requests []*Request
	for _, query := range []string{"", "1", "2", "a", "a=1", "a=2", "a=11", "a=3", "a=1&a=2", "a=1&a=3", "x;a=1", "x;a=3", "a=1;x", "a=1&x;a=2"} {
		for _, host := range []string{"", "1", "2", "11", "3"} {
			requests = append(requests, requestFor("/?"+query, "Host: "+host))
		}
	}
	var compiled []All
	for _, set := range valueSets() {
		plain, refusal := set.Compile(), set.CompileRefusal()
		if !refusal.Covers(plain) {
			t.Errorf("%+v may hold for less as a refusal", set)
		}
		compiled = append(compiled, plain, refusal)
	}
	for _, a := range compiled {
		for _, b := range compiled {
			checkClaims(t, a, b, requests)
		}
	}
}

func TestCaseEarnsNoException(t *testing.T) {
	refusal := Set{Paths: []string{"/admin"}, Not: []Set{{PathRegexps: []string{"[^a-z/]"}}}}.CompileRefusal()
	r := requestFor("/ADMIN")
	r.Folded = AppendFolded(nil, r.Path)
	if !refusal.Holds(r) {
		t.Error("/ADMIN passes where /admin is refused")
	}
}

func TestALiteralPrefixMatchesAsItsExpressionDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.SampledFrom([]rune("/aAéÉ")), 1, 3, -1)
		prefix, r := text.Draw(t, "prefix"), requestFor(text.Draw(t, "path"))
		if rapid.Bool().Draw(t, "caseless") {
			r.Folded = AppendFolded(nil, r.Path)
		}
		quick, slow := setting{}.newPathRegexp("^"+prefix), setting{}.newPathRegexp("^"+prefix+".*")
		if !quick.isPrefix || slow.isPrefix || quick.Holds(r) != slow.Holds(r) {
			t.Fatalf("got %t, want %t", quick.Holds(r), slow.Holds(r))
		}
	})
}

type goneSender struct{}

func (goneSender) Err() error { return context.Canceled }

func TestAnExpressionOnAFieldTakesTurns(t *testing.T) {
	conditions := with(Field, "a", Values{Regexps: []string{"[ab]*c$"}}).Compile()
	for size, costly := range map[int]bool{100: false, 30_000: true} {
		r := requestFor("/", "A: "+strings.Repeat("a", size))
		r.Client, r.Sender = netip.MustParseAddr("198.18.0.1"), goneSender{}
		conditions.Holds(r)
		r.Finish()
		if r.Abandoned() != costly {
			t.Errorf("a field of %d bytes entered the lane: %t", size, !costly)
		}
	}
}

func TestMatchingAllocatesNothing(t *testing.T) {
	var list List[int]
	set := Set{
		Hosts: []string{"**.test", "a.*", "*.b.test"}, PathRegexps: []string{"^/a"},
		Contents: []Content{
			{URI, "", texts("/a?x;%61=b+c")}, {ClientCert, "", texts("CN=a")},
			{Field, "x-a", texts("b")}, {Cookie, "a", texts("b")}, {Parameter, "a", texts("b c")},
		},
		Not: []Set{{Methods: []string{"POST"}}},
	}
	list.Add(0, set.CompileRefusal())
	r := requestFor("/a?x;%61=b+c", "X_A: b", "Cookie: a=%62")
	r.Host, r.Message.Peer = []byte("a.b.test"), peerNamed("a")
	allocations := testing.AllocsPerRun(100, func() {
		if _, found := list.First(r); !found {
			t.Fatal("no match")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
