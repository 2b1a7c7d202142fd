package http1

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

// A sloppy server draws its own spelling of each part of a reply.
type sloppy struct{ *rapid.T }

func (s sloppy) any(pattern string) string { return rapid.StringMatching(pattern).Draw(s.T, pattern) }

func (s sloppy) line(text string) string { return text + s.any(`\r?\n`) }

func (s sloppy) field(name string, words ...string) string {
	return s.line(name + s.any(`[ \t]?:[ \t]?`) + strings.Join(words, s.any(` |\r?\n[ \t]{1,2}`)))
}

func TestASloppyReplyReadsAsItsTidyTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := sloppy{t}
		body := s.any(`[a\r\n0]{1,20}`)
		length := fmt.Sprint(len(body))
		text := s.any(`(\r?\n){0,2}`) + s.line(s.any(`HTTP/1\.[01][ \t]{1,2}200( OK)?`)) + s.field("X", "a", "Y:", "b")
		if rapid.Bool().Draw(t, "chunked") {
			text += s.any(`(Content-Length: [0-9]\r\n)?`) + s.field("Transfer-Encoding", s.any(`(identity, )?[cC]hunked`)) + s.line("") +
				s.line(s.any(` ?0{0,20}`)+fmt.Sprintf("%x", len(body))+s.any(` {0,3}(;[a=;]{0,3})?`)) + s.line(body) + s.line("0") + s.line("")
		} else {
			text += s.field("Content-Length", length) + s.any(`(junk\n)?`) + s.field("content-length", length+",", length) + s.line("") + body
		}
		want := readAsResponse(&recording{text: "HTTP/1.1 200 OK\r\nX: a Y: b\r\n\r\n" + body, piece: 99})
		if got := readSplit(t, readAsResponse, text+"HTTP/1.1 200 OK\r\n\r\n", rapid.IntRange(1, 30).Draw(t, "size")); got != want {
			t.Fatalf("%q\ngot  %q\nwant %q", text, got, want)
		}
	})
}

func TestOnlyATidyReplyLeavesItsConnectionReusable(t *testing.T) {
	const ok, empty, inChunks = "HTTP/1.1 200 OK\r\n", "Content-Length: 0\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n"
	for text, want := range map[string]bool{
		ok + empty: true,
		ok + inChunks + "1\r\na\r\n0\r\nA: b\r\n\r\n":                  true,
		"\r\n" + ok + empty:                                            false,
		ok + "A: b\n" + empty:                                          false,
		ok + "Content-Length: 0\r\n" + empty:                           false,
		"HTTP/1.1 103 Hints\r\nContent-Length: 1\r\n\r\n" + ok + empty: false,
		ok + inChunks + "0 \r\n\r\n":                                   false,
		ok + inChunks + "1\r\na\n0\r\n\r\n":                            false,
		ok + inChunks + "0\r\n\n":                                      false,
		ok + inChunks + "0\r\nA : b\r\n\r\n":                           false,
	} {
		client := scripted(t, func(c *net.TCPConn) { _, _ = io.WriteString(c, text) })
		reply := must.Get(client.RoundTrip(newGet(), message.CallOptions{}))
		must.Get(io.ReadAll(reply))
		if reply.Close(); client.Reusable() != want {
			t.Errorf("%q: reusable is %t", text, !want)
		}
	}
}
