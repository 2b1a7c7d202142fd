package fastcgi

import (
	"errors"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

const atOnce = 1 << 20

var heads = map[string]answer{
	"Content-Type: a/b\r\n\r\nbody":                    {status: 200, length: 4, fields: "Content-Type=a/b;", body: "body"},
	"\nbody":                                           {status: 200, length: 4, body: "body"},
	"status:404\nA: 1\nA: 2\n\n":                       {status: 404, fields: "A=1;A=2;"},
	"Location: https://a.test/\n\n":                    {status: 302, fields: "Location=https://a.test/;"},
	"Location: /b\n\n":                                 {status: 302, fields: "Location=/b;"},
	"Location: /b\nStatus: 201 Made\n\n":               {status: 201, fields: "Location=/b;"},
	"Content-Length: 2\n\nbody":                        {status: 200, length: 2, body: "bo"},
	"Content-Length: 9\n\nbody":                        {status: 200, length: 9, body: "body", err: io.ErrUnexpectedEOF},
	"Content-Length: 1\nContent-Length: 2\n\nbody":     {status: 200, length: 4, body: "body"},
	"Transfer-Encoding: chunked\nConnection: x\n\nabc": {status: 200, length: 3, body: "abc"},
	"Status: 204\nContent-Length: 4\n\nbody":           {status: 204},
	"Status: 304\n\nbody":                              {status: 304, length: -1},
	"no colon\nA : b\x01c\n\n":                         {status: 200, fields: "A=b c;"},
	"Status: 101 Go\n\n":                               {err: errStatus},
	"Status: 2000\n\n":                                 {err: errStatus},
	"Status: 200\nStatus: 403\n\n":                     {err: errStatus},
	"HTTP/1.1 403 No\n\n":                              {err: errField},
	"A: b\n c: d\n\n":                                  {err: errField},
	"A: b\rSet-Cookie: c\n\n":                          {err: errField},
	"A: b\n":                                           {err: errNoHead},
	strings.Repeat("A: b\n", 501) + "\n":               {err: errLargeHead},
}

func TestHeadsAreReadAsCGI(t *testing.T) {
	for text, want := range heads {
		if got := replay("GET", stdout(text)+endRecord, atOnce); got != want {
			t.Errorf("%.60q: got %+v, want %+v", text, got, want)
		}
	}
	if got := replay("HEAD", stdout("Content-Length: 9\n\nbody")+endRecord, 1); got != (answer{status: 200, length: 9}) {
		t.Errorf("HEAD: got %+v", got)
	}
	if got := replay("GET", strings.Repeat(stdout(strings.Repeat("a", 9000)), 99), atOnce); !errors.Is(got.err, errLargeHead) {
		t.Errorf("an endless head: got %+v", got)
	}
}

func TestAFailureSaysWhetherTheServerMayHaveActed(t *testing.T) {
	for input, want := range map[string]error{
		"":                                 message.ErrNoReply,
		stdout("A: b\n"):                   io.ErrUnexpectedEOF,
		"HTTP/1.1 400 Bad Request\r\n\r\n": errNotFastCGI,
		"\x01\x06\x00\x02\x00\x00\x00\x00": errNotFastCGI,
		record(typeEnd, "\x00", 0):         errNotFastCGI,

		record(typeEnd, "\x00\x00\x00\x00\x02\x00\x00\x00", 0): message.ErrNotSent,
	} {
		err := replay("GET", input, atOnce).err
		if !errors.Is(err, want) || errors.Is(err, message.ErrNoReply) != (input == "") {
			t.Errorf("%q: got %v, want %v", input, err, want)
		}
	}
}

func TestErrorOutputIsBounded(t *testing.T) {
	var got []string
	options := Options{Stderr: func(_ *message.Request, text []byte) { got = append(got, string(text)) }}
	input := strings.Repeat(record(typeStderr, strings.Repeat("e", 5000), 3), 3) + stdout("\nbody") + endRecord
	reply := call(NewClientConn(&recording{input: input, piece: 999}, options), newRequest("GET", "/"))
	if reply.body != "body" || len(got) != 1 || got[0] != strings.Repeat("e", maxStderr) {
		t.Errorf("got %+v, and %.20q", reply, got)
	}
}

func TestAReplyIsWholeHoweverItIsDividedAndNeverIfCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := string(rapid.SliceOfN(rapid.Byte(), 0, 300).Draw(t, "body"))
		var input string
		for rest := "Status: 418\r\nA: b\r\n\r\n" + body; rest != ""; {
			size := rapid.IntRange(1, len(rest)).Draw(t, "size")
			if rapid.Bool().Draw(t, "warns") {
				input += record(typeStderr, "warning", 1)
			}
			input, rest = input+record(typeStdout, rest[:size], rapid.IntRange(0, 255).Draw(t, "padding")), rest[size:]
		}
		input += stdout("") + endRecord
		piece := rapid.IntRange(1, len(input)).Draw(t, "piece")
		if got := replay("GET", input, piece); got.status != 418 || got.fields != "A=b;" || got.body != body || got.err != nil {
			t.Fatalf("got %+v", got)
		}
		if got := replay("GET", input[:rapid.IntRange(0, len(input)-1).Draw(t, "cut")], piece); got.err == nil || !strings.HasPrefix(body, got.body) {
			t.Fatalf("when cut: got %+v", got)
		}
	})
}

func FuzzReply(f *testing.F) {
	for text := range heads {
		f.Add(record(typeStderr, "warning", 1)+stdout(text)+endRecord, uint8(7))
	}
	f.Fuzz(func(t *testing.T, input string, piece uint8) {
		whole, divided := replay("GET", input, atOnce), replay("GET", input, int(piece)+1)
		if whole.err != nil {
			return
		}
		if whole.status < 200 || whole.status > 999 || !grammar.IsValue([]byte(whole.fields)) {
			t.Errorf("cannot be passed on: %+v", whole)
		}
		if whole.length >= 0 && whole.status != 304 && whole.length != int64(len(whole.body)) {
			t.Errorf("the body is not of its length: %+v", whole)
		}
		if divided.length = whole.length; divided != whole {
			t.Errorf("got %+v at once, and %+v in pieces", whole, divided)
		}
	})
}
