//go:build !race

package web

import (
	"os"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestALineByATemplateAllocatesNothing(t *testing.T) {
	text := "{header.A} {cookie.a} {query.a} {response_header.Content-Type} {host} {client} {client_port} {request_id} {current_path} {unix_time} {uri}"
	for _, name := range config.LogPlaceholders {
		text += " {" + name + "}"
	}
	file := []byte("access_log: {path: /dev/null, redact: token, template: '" + text + "'}")
	settings := must.Get(config.Parse(config.Sources{Main: "c", Files: map[string][]byte{"c": file}})).AccessLog
	e, sink := startEdge(t, `[{respond: {body: hello}}]`), must.Get(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	defer sink.Close()
	expect(t, "configuring the log", e.log.Configure(settings, sink), nil)
	handler, w, r := e.table.Load().Handler(0), new(recorder), streamTo("example.com", "/a?a=%20&token=s")
	r.Header.Add("A", "a b")
	r.Header.Add("Cookie", "a=1")
	expect(t, "allocations", testing.AllocsPerRun(500, func() { handler.Serve(w, r) }), 0)
}
