package router

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/upstream"
)

// proxy is the action that passes the request to an upstream, and its reply back.
type proxy struct{ upstream *upstream.Group }

func (a proxy) serve(x *exchange) {
	r, timeouts := x.request, &x.route.Timeouts
	x.editPrefix()
	x.addForwarding()
	x.editRequest()
	x.screenUpgrade()

	received := r.Body
	r.Body = x.boundedUpload()
	defer func() { r.Body = received }()

	reply, err := a.upstream.RoundTrip(r, upstream.Call{
		CallOptions:    message.CallOptions{ResponseTimeout: timeouts.Response, Inform: x.writer},
		Worker:         x.worker,
		ConnectTimeout: timeouts.Connect,
	})
	if err != nil {
		x.failRoundTrip(err)
		return
	}
	defer reply.Close()
	if reply.Head().Status == http.StatusSwitchingProtocols {
		x.switchProtocols(reply)
	} else if x.passReply(reply) != nil {
		x.writer.Abort()
	}
}

// failRoundTrip answers a request that got no head from its upstream.
func (x *exchange) failRoundTrip(err error) {
	if refusal, ok := errors.AsType[*message.Refusal](err); ok {
		x.fail(refusal.Status, refusal.Reason)
	} else if x.request.Err() != nil {
		x.writer.Abort()
	} else if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		x.fail(http.StatusGatewayTimeout, "")
	} else {
		x.fail(http.StatusBadGateway, "")
	}
}

// passReply sends each part of the reply on as it arrives.
func (x *exchange) passReply(reply message.Reply) error {
	head, w := reply.Head(), x.writer
	if head.Length == message.UnknownLength && isEventStream(head) {
		x.request.SetStallTimeout(x.route.Timeouts.StreamStall)
	}
	x.finishHead(head)
	if err := w.WriteHead(head); err != nil {
		return err
	}
	if !reply.Ready() {
		if err := w.Flush(); err != nil {
			return err
		}
	}
	for {
		piece, err := reply.Next()
		if len(piece) > 0 {
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		if err == io.EOF { //nolint:errorlint // an error that wraps io.EOF is no clean end
			break
		}
		if err != nil {
			return err
		}
	}
	if trailer := reply.Trailer(); trailer != nil {
		return w.WriteTrailer(trailer)
	}
	return nil
}

func isEventStream(head *message.Response) bool {
	const mediaType = "text/event-stream"
	value := head.Header.Get("Content-Type")
	return len(value) >= len(mediaType) && bytes.EqualFold(value[:len(mediaType)], []byte(mediaType))
}
