package web

import (
	"cmp"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/buffering"
)

var errBodyTooLarge = buffering.ErrTooLarge

// admitLength refuses a body that announces more than max_body, before any of it is read.
func (x *exchange) admitLength() bool {
	if x.route.MaxBody > 0 && x.request.Length > x.route.MaxBody {
		x.refuseLargeBody()
		return false
	}
	return true
}

// refuseLargeBody tells the operator the way out, since the client cannot take it.
func (x *exchange) refuseLargeBody() {
	x.router.shared.Logger.Warn(
		"a request's body is too large; raise the route's max_body, or stream without a bound with buffer: none and max_body: none",
		"route", x.route.Name, "client", x.client.address, "limit", cmp.Or(x.route.MaxBody, buffering.DefaultMaxBody))
	x.fail(errBodyTooLarge.Status, errBodyTooLarge.Reason)
}

// boundedUpload returns the request's body, made to fail past max_body if it announced no length.
func (x *exchange) boundedUpload() message.Body {
	r := x.request
	if r.Body == nil || r.Length != message.UnknownLength || x.route.MaxBody == 0 {
		return r.Body
	}
	x.upload = boundedBody{Body: r.Body, room: x.route.MaxBody}
	return &x.upload
}

// A boundedBody withholds the piece that would cross the bound, and so never ends cleanly past it.
type boundedBody struct {
	message.Body
	room int64
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.Body.Read(p)
	if b.room -= int64(n); b.room < 0 {
		return 0, errBodyTooLarge
	}
	return n, err
}

func (b *boundedBody) Next() ([]byte, error) {
	piece, err := b.Body.Next()
	if b.room -= int64(len(piece)); b.room < 0 {
		return nil, errBodyTooLarge
	}
	return piece, err
}
