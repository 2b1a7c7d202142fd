package web

import (
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
)

// A grant is what the servers that allowed a request have said.
type grant struct {
	reserved []string       // folded names that the client has no say in
	identity message.Header // for the upstream
	cookies  message.Header // for the client
}

func removeFolded(header *message.Header, names []string) {
	header.Fields = slices.DeleteFunc(header.Fields, func(field message.Field) bool {
		return slices.Contains(names, fold(field.Name))
	})
}

// addIdentity replaces the client's claims with the copied fields. It follows addForwarding, which
// would take a copied X-Forwarded-User for the client's.
func (x *exchange) addIdentity() {
	if x.grant != nil {
		header := &x.request.Header
		removeFolded(header, x.grant.reserved)
		header.Fields = append(header.Fields, x.grant.identity.Fields...)
	}
}

// addGrantedCookies passes on the cookies with which a session was renewed. They come first, so that
// the reply's own have the last word.
func (x *exchange) addGrantedCookies(head *message.Response) {
	if x.grant != nil {
		head.Header.Fields = slices.Insert(head.Header.Fields, 0, x.grant.cookies.Fields...)
	}
}
