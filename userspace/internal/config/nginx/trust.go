package nginx

import (
	"cmp"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// trust is whose word on the client's address is taken, and where they give it.
type trust struct {
	proxies       []string
	header        string // empty if none is read
	proxyProtocol bool
}

// on returns what is left of the trust on a listener.
func (t trust) on(l *listener, isStream bool) trust {
	t.proxyProtocol = t.proxyProtocol && l.proxyProtocol
	if isStream {
		t.header = ""
	}
	if t.proxies == nil || t.header == "" && !t.proxyProtocol {
		return trust{}
	}
	return t
}

func (t trust) equals(other trust) bool {
	return slices.Equal(t.proxies, other.proxies) && strings.EqualFold(t.header, other.header) && t.proxyProtocol == other.proxyProtocol
}

var clientHeaderPattern = regexp.MustCompile(`^[A-Za-z]+([-_][A-Za-z]+)+$|^[Ff]orwarded$`)

func (s *section) trustOf(b *block) (own trust) {
	for _, d := range b.all("set_real_ip_from") {
		if _, err := config.ParsePrefix(d.Args[0]); err == nil {
			own.proxies = append(own.proxies, d.Args[0])
		} else if d.Args[0] != "unix:" {
			s.report(d, "a trusted proxy must be an address or a range, so this one is not trusted")
		}
	}
	switch header := b.word("real_ip_header", "X-Real-IP"); {
	case s.isStream || header == "proxy_protocol":
		own.proxyProtocol = true
	case clientHeaderPattern.MatchString(header):
		own.header = header
	default:
		s.report(b.one("real_ip_header"), "Cutwater cannot take the client's address from this header, so no proxy is trusted")
		return trust{}
	}
	return own
}

// settleTrust makes the first settings of the realip module everybody's, since Cutwater has one set.
func (t *translator) settleTrust(sections ...*section) {
	var model *block
	var shared trust
	for _, s := range sections {
		for b := range s.http.descendants() {
			switch own := s.trustOf(b); {
			case own.proxies == nil:
			case model == nil:
				model, shared = b, own
			case !slices.Equal(own.proxies, shared.proxies) || !s.isStream && !own.equals(shared):
				s.report(b.one("set_real_ip_from"), "Cutwater has one list of trusted proxies, so that of %s applies here", s.where(model.directive))
			}
		}
	}
	if model == nil {
		return
	}
	t.global.Set("trusted_proxies", shared.proxies)
	if !strings.EqualFold(shared.header, "X-Forwarded-For") {
		t.global.Set("client_header", cmp.Or(shared.header, "none"))
	}
	shared.proxyProtocol = true // Cutwater believes it wherever a listener takes it
	for _, s := range sections {
		s.trusted = shared
	}
}

// goByAddress refuses the route if the client's address would not be the one that nginx sees.
func (x *run) goByAddress() {
	switch own, ours := x.trustOf(x.conf).on(x.listener, x.isStream), x.trusted.on(x.listener, x.isStream); {
	case !slices.Equal(own.proxies, ours.proxies):
		x.refuse(x.conf.directive, "this goes by the client's address but trusts other proxies than the rest, and Cutwater has one list")
	case !own.equals(ours):
		x.refuse(x.conf.directive, "this goes by the client's address, which Cutwater would take from another header or from the PROXY protocol")
	case strings.EqualFold(own.header, "X-Forwarded-For") && !x.conf.isOn("real_ip_recursive"):
		x.report(x.conf.all("set_real_ip_from")[0],
			"Cutwater reads the address as under real_ip_recursive on, so a client whose own address is trusted can name another to a guard")
	}
}

func (b *block) descendants() iter.Seq[*block] {
	return func(yield func(*block) bool) {
		for _, child := range b.children {
			if !yield(child) {
				return
			}
			for inner := range child.descendants() {
				if !yield(inner) {
					return
				}
			}
		}
	}
}
