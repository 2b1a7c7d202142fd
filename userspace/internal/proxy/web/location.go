package web

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/cutwater/cutwater/protocols/message"
)

// ownOrigins returns the ways in which a URL can start if it names one of an upstream's servers.
func (c *compiler) ownOrigins(upstream string) []string {
	if origins, known := c.addresses[upstream]; known {
		return origins
	}
	var origins []string
	for _, server := range c.config.Upstreams[upstream].Servers {
		if server.Address.Network == "unix" {
			continue
		}
		origin, defaultPort := "http://"+server.Address.Address, ":80"
		if server.TLS {
			origin, defaultPort = "https://"+server.Address.Address, ":443"
		}
		origins = append(origins, origin)
		if short, found := strings.CutSuffix(origin, defaultPort); found {
			origins = append(origins, short)
		}
	}
	c.addresses[upstream] = origins
	return origins
}

// mendLocation has a Location that names the upstream lead back to us, since clients cannot reach its servers.
func (a *proxy) mendLocation(x *exchange, head *message.Response) {
	if head.Status != http.StatusCreated && head.Status/100 != 3 || x.route.KeepLocation {
		return
	}
	for i, field := range head.Header.Fields {
		if !field.Is("Location") {
			continue
		}
		if rest, isOwn := a.cutOwnOrigin(field.Value); isOwn && len(x.receivedHost) > 0 {
			x.scratch = append(append(append(x.scratch[:0], x.client.scheme()...), "://"...), x.receivedHost...)
			x.scratch = x.appendUnprefixed(x.scratch, rest)
			head.Header.Fields[i].Value = head.Header.Keep(x.scratch)
		}
	}
}

func (a *proxy) cutOwnOrigin(url []byte) (rest []byte, found bool) {
	for _, origin := range a.own {
		if n := len(origin); len(url) >= n && (message.Field{Name: url[:n]}).Is(origin) && startsAnotherPart(url[n:]) {
			return url[n:], true
		}
	}
	return nil, false
}

// startsAnotherPart reports whether a URL's authority or segment has ended where rest begins.
func startsAnotherPart(rest []byte) bool {
	return len(rest) == 0 || strings.IndexByte("/?#", rest[0]) >= 0
}

// appendUnprefixed appends the target that strip_prefix and add_prefix would turn into this one, if there is one.
func (x *exchange) appendUnprefixed(url, target []byte) []byte {
	rest, isBelow := bytes.CutPrefix(target, []byte(x.route.AddPrefix))
	if !x.prefixed || !isBelow || !startsAnotherPart(rest) {
		return append(url, target...)
	}
	if x.route.StripPrefix {
		after := x.subject.Path
		for range x.route.conditions.Segments(&x.subject) {
			if next := bytes.IndexByte(after[1:], '/'); next >= 0 {
				after = after[1+next:]
			} else {
				after = nil
			}
		}
		url = escapeFrom(append(url, x.subject.Path[:len(x.subject.Path)-len(after)]...), len(url), &inPath)
	}
	return append(url, rest...)
}
