package e2e_test

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// facts are all that was observed of one request, a line each and in a fixed order.
type facts []string

// unmet returns the claims that do not hold. A claim is a fact, or "no " and the start of one.
func (f facts) unmet(claims []string) (unmet []string) {
	for _, claim := range claims {
		holds := slices.Contains(f, claim)
		if start, negative := strings.CutPrefix(claim, "no "); negative {
			holds = !slices.ContainsFunc(f, func(fact string) bool { return strings.HasPrefix(fact, start) })
		}
		if !holds {
			unmet = append(unmet, claim)
		}
	}
	return unmet
}

var forwardingFact = regexp.MustCompile(`^\w+ got X-(Real-Ip|Forwarded-(For|Proto|Host)):`)

// withoutForwardingBeyond drops the forwarding fields that nginx did not send: Cutwater always does.
func (f facts) withoutForwardingBeyond(theirs facts) facts {
	return slices.DeleteFunc(f, func(fact string) bool {
		start := forwardingFact.FindString(fact)
		return start != "" && theirs.unmet([]string{"no " + start}) == nil
	})
}

func (f *facts) addFields(prefix string, header http.Header, names []string) {
	for _, name := range names {
		if values := header.Values(name); values != nil {
			*f = append(*f, prefix+name+": "+strings.Join(values, ", "))
		}
	}
}

// An nginxRequest is one line of a case's requests.
type nginxRequest struct {
	text           string
	method, target string
	host, address  string
	from           netip.Addr
	header         http.Header
	body           string
	tlsVersion     uint16 // the highest offered; 0 for no TLS
	certificate    string
	replies        map[string][]string // by origin: a status, or fields

	claims     []string // of nginx
	difference string   // why Cutwater answers otherwise
	ourClaims  []string
}

func parseNginxRequests(t *testing.T, text string) (requests []nginxRequest) {
	t.Helper()
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		left, right, found := strings.Cut(line, " => ")
		if !found {
			t.Fatalf("%q claims nothing", line)
		}
		if difference, differs := strings.CutPrefix(left, "but "); differs {
			last := &requests[len(requests)-1]
			last.difference, last.ourClaims = difference, splitBars(right)
			continue
		}
		parts := splitBars(left)
		r := nginxRequest{
			text: strings.Join(parts, " | "), claims: splitBars(right), host: rig.ServerName,
			from: netip.MustParseAddr("127.0.0.1"), header: http.Header{}, replies: map[string][]string{},
		}
		r.method, r.target, _ = strings.Cut(parts[0], " ")
		for _, option := range parts[1:] {
			if !r.apply(option) {
				t.Fatalf("%q has the unknown option %q", line, option)
			}
		}
		requests = append(requests, r)
	}
	return requests
}

func splitBars(text string) []string { return strings.Split(strings.TrimSpace(text), " | ") }

func (r *nginxRequest) apply(option string) (known bool) {
	word, rest, _ := strings.Cut(option, " ")
	reply, isReply := strings.CutPrefix(rest, "replies ")
	switch {
	case strings.HasSuffix(word, ":"):
		r.header.Add(strings.TrimSuffix(word, ":"), rest)
	case isReply:
		r.replies[word] = append(r.replies[word], reply)
	case word == "host":
		r.host = rest
	case word == "at":
		r.address = rest
	case word == "from":
		r.from = netip.MustParseAddr(rest)
	case word == "body":
		r.body = rest
	case word == "bytes":
		r.body = strings.Repeat("x", must.Get(strconv.Atoi(rest)))
	case option == "tls":
		r.tlsVersion = tls.VersionTLS13
	case option == "tls 1.2":
		r.tlsVersion = tls.VersionTLS12
	case word == "certificate":
		r.certificate = rest
	default:
		return false
	}
	return true
}

// watched returns the names of the fields to compare: the configuration's, and those in the
// request's claims that follow the prefix.
func (r nginxRequest) watched(prefix string, configured []string) []string {
	names := slices.Clone(configured)
	field := regexp.MustCompile(`^(?:no )?` + prefix + `([A-Z][\w-]*):`)
	for _, claim := range slices.Concat(r.claims, r.ourClaims) {
		if match := field.FindStringSubmatch(claim); match != nil {
			names = append(names, match[1])
		}
	}
	for i, name := range names {
		names[i] = http.CanonicalHeaderKey(name)
	}
	slices.Sort(names)
	// Connection belongs to one hop, and Cutwater pools its connections where nginx closes them.
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "Connection" })
}

func (r nginxRequest) tlsSettings() *tls.Config {
	if r.tlsVersion == 0 {
		return nil
	}
	settings := &tls.Config{ServerName: r.host, MaxVersion: r.tlsVersion, InsecureSkipVerify: true} // The certificate is one of the facts.
	if r.certificate != "" {
		settings.Certificates = []tls.Certificate{must.Get(tls.LoadX509KeyPair(r.certificate+".crt", r.certificate+".key"))}
	}
	return settings
}

// ask sends the request on a new connection, and gathers what the client and the origins saw.
func (c *nginxCase) ask(r nginxRequest) facts {
	c.origins.prepare(r.replies, r.watched(`\w+ got `, c.upstreamFields))
	address := cmp.Or(r.address, c.values["front"])
	_, port, _ := net.SplitHostPort(address)
	base := &url.URL{Scheme: "http", Host: net.JoinHostPort(r.host, port)}
	conn, err := c.host.From(r.from).Open(address, r.tlsSettings())
	if errors.Is(err, syscall.ECONNRESET) { // A refusal may come before connect has returned.
		return append(facts{"closed"}, c.origins.seen()...)
	}
	must.Succeed(c.t, err)
	defer conn.Close()

	reply, err := r.exchange(conn, base.Host)
	if rig.IsTimeout(err) {
		c.t.Fatalf("%s: %v", r.text, err)
	}
	if err != nil {
		return append(facts{"closed"}, c.origins.seen()...)
	}
	found := facts{strconv.Itoa(reply.Status)}
	if secured, ok := conn.Conn.(*tls.Conn); ok {
		base.Scheme = "https"
		found = append(found, "certificate "+secured.ConnectionState().PeerCertificates[0].Subject.CommonName)
	}
	if location := reply.Header.Get("Location"); location != "" {
		reply.Header.Set("Location", resolveLocation(base.String(), r.target, location))
	}
	found.addFields("", reply.Header, r.watched("", c.replyFields))
	if !isOwnPage(reply) {
		for line := range strings.Lines(reply.Body) {
			found = append(found, "body "+strings.TrimSuffix(line, "\n"))
		}
	}
	return append(found, c.origins.seen()...)
}

func (r nginxRequest) exchange(conn *rig.Conn, authority string) (rig.Reply, error) {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s HTTP/1.1\r\nHost: %s\r\n", r.method, r.target, authority)
	if r.body != "" {
		fmt.Fprintf(&text, "Content-Length: %d\r\n", len(r.body))
	}
	_ = r.header.Write(&text) // A Builder does not fail.
	if err := conn.Send(text.String() + "\r\n"); err != nil {
		return rig.Reply{}, err
	}
	// A server may refuse the body without reading it.
	go io.WriteString(conn, r.body) //nolint:errcheck // The reply tells.
	return rig.Whole(http.ReadResponse(conn.Reader, &http.Request{Method: r.method}))
}

// resolveLocation resolves a Location as a browser would, and leaves out the request's own origin.
func resolveLocation(origin, target, location string) string {
	resolved, err := must.Get(url.Parse(origin + target)).Parse(location)
	if err != nil {
		return location
	}
	if path, same := strings.CutPrefix(resolved.String(), origin+"/"); same {
		return "/" + path
	}
	return resolved.String()
}

// isOwnPage recognises the page that either server writes for an error or a redirect.
func isOwnPage(reply rig.Reply) bool {
	ours := fmt.Sprintf("%d %s", reply.Status, http.StatusText(reply.Status))
	return reply.Status >= 300 && (strings.HasPrefix(reply.Body, ours) || strings.Contains(reply.Body, "<hr><center>nginx"))
}
