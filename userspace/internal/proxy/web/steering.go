package web

import (
	"bytes"
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
)

// A steering is what an exchange tells an upstream that chooses its server by the request.
type steering struct {
	upstream.Steering
	cookie string // the sticky one's name
}

// steer reads what the upstream needs. It must come before the request is edited.
func (x *exchange) steer(needs *upstream.Needs) *upstream.Steering {
	if needs == nil {
		return nil
	}
	if x.steeringRoom == nil {
		x.steeringRoom = new(steering)
	}
	s := x.steeringRoom
	*s, x.steering = steering{cookie: needs.Cookie}, s
	s.SetKey(x.expand(needs.Key))
	if needs.Cookie != "" {
		x.scratch = x.appendValue(x.scratch[:0], config.Part{Placeholder: config.Cookie, Text: needs.Cookie})
		s.SetCookie(x.scratch)
	}
	if needs.Host {
		s.Host = x.host
	}
	return &s.Steering
}

// stick gives the client the cookie of the server that has answered, if it lacks it. It follows
// response_headers, which could otherwise let a shared cache send every client to that server.
func (x *exchange) stick(head *message.Response) {
	s := x.steering
	if s.NewCookie == nil {
		return
	}
	cookie := append(append(append(x.scratch[:0], s.cookie...), '='), s.NewCookie...)
	cookie = append(cookie, "; Path=/; HttpOnly; SameSite=Lax"...)
	if x.client.secure {
		cookie = append(cookie, "; Secure"...)
	}
	head.Header.AddBytes("Set-Cookie", cookie)
	x.scratch = makePrivate(&head.Header, cookie[:0])
}

// makePrivate keeps a reply from shared caches, and leaves what it says to browsers. It returns its room.
func makePrivate(header *message.Header, room []byte) []byte {
	control := append(room, "private"...)
	for _, field := range header.Fields {
		if !field.Is("Cache-Control") {
			continue
		}
		for rest := field.Value; len(rest) > 0; {
			var directive []byte
			directive, rest = cutDirective(rest)
			name, _, _ := bytes.Cut(directive, []byte("="))
			if is := (message.Field{Name: name}).Is; len(name) > 0 && !is("public") && !is("private") && !is("s-maxage") {
				control = append(append(control, ", "...), directive...)
			}
		}
	}
	header.Fields = slices.DeleteFunc(header.Fields, directsCaches)
	header.AddBytes("Cache-Control", control)
	return control
}

// cutDirective cuts a list at its first comma outside quotes.
func cutDirective(list []byte) (first, rest []byte) {
	quoted := false
	for i, c := range list {
		switch {
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			return bytes.Trim(list[:i], " \t"), list[i+1:]
		}
	}
	return bytes.Trim(list, " \t"), nil
}

// directsCaches also knows the fields that a CDN obeys ahead of Cache-Control, such as RFC 9213's CDN-Cache-Control.
func directsCaches(field message.Field) bool {
	const suffix = "Cache-Control"
	ending := message.Field{Name: field.Name[max(len(field.Name)-len(suffix), 0):]}
	return ending.Is(suffix) || field.Is("Surrogate-Control") || field.Is("X-Accel-Expires")
}
