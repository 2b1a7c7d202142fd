package nginx

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// trust is whose word on the client's address a block takes.
type trust struct {
	proxies []string
	header  string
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
	if own.header = b.word("real_ip_header", "X-Real-IP"); !clientHeaderPattern.MatchString(own.header) {
		s.report(b.one("real_ip_header"), "Cutwater cannot take the client's address from this header, so no proxy is trusted")
		return trust{}
	}
	return own
}

// settleTrust makes the first settings of the realip module everybody's, since Cutwater has one set.
func (s *section) settleTrust() {
	var model *block
	var shared trust
	for b := range s.http.descendants() {
		if shared = s.trustOf(b); shared.proxies != nil {
			model = b
			break
		}
	}
	if model == nil || s.global.Get("trusted_proxies") != nil {
		return
	}
	s.global.Set("trusted_proxies", shared.proxies)
	if !s.isStream && shared.header != "proxy_protocol" && !strings.EqualFold(shared.header, "X-Forwarded-For") {
		s.global.Set("client_header", shared.header)
	}
	for b := range s.http.descendants() {
		if b.nearest("set_real_ip_from", "real_ip_header") == model.nearest("set_real_ip_from", "real_ip_header") {
			continue
		}
		own := s.trustOf(b)
		b.trustsOthers = !slices.Equal(own.proxies, shared.proxies) || !strings.EqualFold(own.header, shared.header)
		if b.trustsOthers && own.proxies != nil {
			s.report(b.one("set_real_ip_from"), "Cutwater has one list of trusted proxies, so that of %s applies here", s.where(model.directive))
		}
	}
}

// goByAddress refuses the route if the client's address would not be the one that nginx sees.
func (x *run) goByAddress() {
	if x.conf.trustsOthers {
		x.refuse(x.conf.directive, "this goes by the client's address but trusts other proxies than the rest, and Cutwater has one list")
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
