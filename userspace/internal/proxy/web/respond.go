package web

import (
	"encoding/json"
	"html"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// respond is the action that sends a fixed reply.
type respond struct {
	status int
	body   []byte
}

func (*compiler) respond(source *config.Route) (action, error) {
	switch reply := source.Respond; {
	case reply.Close:
		return hangUp{}, nil
	case reply.Page:
		return failure(reply.Status), nil
	case reply.Template != nil:
		return &filledReply{reply.Status, reply.Template, escaperFor(source.ResponseHeaders)}, nil
	default:
		return respond{reply.Status, []byte(reply.Body)}, nil
	}
}

func (a respond) serve(x *exchange) { x.reply(a.status, a.body) }

// hangUp is the action that sends nothing. Over HTTP/2 it resets only the stream.
type hangUp struct{}

func (hangUp) serve(x *exchange) {
	x.meter.status = config.StatusClose
	x.countResponse(config.StatusClose)
	x.writer.Abort()
}

// failure is the action that sends one of our own errors.
type failure int

func (status failure) serve(x *exchange) { x.fail(int(status), "") }

// filledReply is the action that sends a template's text.
type filledReply struct {
	status   int
	template config.Template
	escape   func(string) string // nil for plain text
}

// escaperFor goes by the Content-Type that the route sets.
func escaperFor(edits []config.HeaderEdit) (escape func(string) string) {
	for _, edit := range edits {
		if !strings.EqualFold(edit.Name, "Content-Type") || len(edit.Value) == 0 {
			continue
		}
		switch mediaType := strings.ToLower(edit.Value[0].Text); {
		case strings.HasPrefix(mediaType, "text/plain"):
			escape = nil
		case strings.Contains(mediaType, "json"), strings.Contains(mediaType, "javascript"):
			escape = escapeJSON
		default:
			escape = html.EscapeString
		}
	}
	return escape
}

func escapeJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string always has a spelling
	return strings.ReplaceAll(string(quoted[1:len(quoted)-1]), "'", `\u0027`)
}

func (a *filledReply) serve(x *exchange) {
	body := x.scratch[:0]
	for _, part := range a.template {
		start := len(body)
		body = x.appendValue(body, part)
		if a.escape != nil && part.Placeholder != config.Literal {
			body = append(body[:start], a.escape(string(body[start:]))...)
		}
	}
	x.scratch = body
	x.reply(a.status, x.head.Header.Keep(body))
}
