package web

import (
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
)

// A grant is what the servers that allowed a request have said. A nil grant adds nothing.
type grant struct {
	reserved []string       // folded names that the client has no say in
	identity message.Header // for the upstream
	cookies  message.Header // for the client
	answers  message.Header // for placeholders; a later answer's fields replace an earlier one's
}

func (g *grant) keepCookies(answer *message.Header) {
	for _, field := range answer.Fields {
		if field.Is("Set-Cookie") {
			g.cookies.AddBytes("Set-Cookie", field.Value)
		}
	}
}

func (g *grant) keepAnswer(answer *message.Header) {
	for _, field := range answer.Fields {
		g.answers.Delete(string(field.Name))
	}
	for _, field := range answer.Fields {
		g.answers.AddBytes(string(field.Name), field.Value)
	}
}

func removeFolded(header *message.Header, names []string) {
	header.Fields = slices.DeleteFunc(header.Fields, func(field message.Field) bool {
		return slices.Contains(names, fold(field.Name))
	})
}

// addIdentity replaces the client's claims with the copied fields. It follows addForwarding, which
// would take a copied X-Forwarded-User for the client's.
func (g *grant) addIdentity(header *message.Header) {
	if g != nil {
		removeFolded(header, g.reserved)
		header.Fields = append(header.Fields, g.identity.Fields...)
	}
}

// addCookies passes on the cookies with which a session was renewed. They come first, so that
// the reply's own have the last word.
func (g *grant) addCookies(head *message.Response) {
	if g != nil {
		head.Header.Fields = slices.Insert(head.Header.Fields, 0, g.cookies.Fields...)
	}
}
