package sse

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
)

// A recorder keeps a reply's body.
type recorder struct {
	message.ResponseWriter
	body bytes.Buffer
}

func (*recorder) WriteHead(*message.Response) error { return nil }
func (*recorder) Flush() error                      { return nil }
func (r *recorder) Write(p []byte) (int, error)     { return r.body.Write(p) }

func record() (*Stream, *bytes.Buffer) {
	w := new(recorder)
	stream, _ := Start(w)
	return stream, &w.body
}

func parseAll(input io.Reader, limit int) (events []Event, at position, err error) {
	for p := newParser(input, limit, position{}); ; {
		event, err := p.next()
		if err != nil {
			return events, p.position, err
		}
		events = append(events, event)
	}
}

func TestEventsAreWrittenAsTheStandardSpellsThem(t *testing.T) {
	for want, event := range map[string]Event{
		"data: \n\n":                              {},
		"id: 7\nevent: tick\ndata:  a\n\n":        {ID: "7", Type: "tick", Data: " a"},
		"id: \ndata: a\n\n":                       {ResetID: true, Data: "a"},
		"data: a\ndata: b\ndata: c\ndata: d\n\n":  {Data: "a\nb\rc\r\nd"},
		"data: \ndata: \ndata: id: 9\ndata: \n\n": {Data: "\n\rid: 9\n"},
	} {
		stream, body := record()
		prepared, err := Prepare(event)
		if err = errors.Join(err, stream.Send(event), stream.SendPrepared(prepared)); err != nil || body.String() != want+want {
			t.Errorf("%+v: got %q, %v, want %q twice", event, body, err, want)
		}
	}
}

func TestAnInvalidEventSendsNoByte(t *testing.T) {
	stream, body := record()
	events := []Event{{Data: "\xff"}}
	for _, bad := range []string{"a\rb", "a\nb", "a\x00b", "\xff"} {
		events = append(events, Event{ID: bad}, Event{ID: "1", Type: bad})
	}
	for _, event := range events {
		_, err := Prepare(event)
		if !errors.Is(err, ErrInvalidEvent) || !errors.Is(stream.Send(event), ErrInvalidEvent) || body.Len() > 0 {
			t.Errorf("%+v: %v, and %q was sent", event, err, body)
		}
	}
}

func TestACommentCannotPassForAnEvent(t *testing.T) {
	stream, body := record()
	if err := errors.Join(stream.Comment("a\ndata: b\n"), stream.Retry(1500*time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	if events, at, _ := parseAll(body, 100); len(events) > 0 || at.retry != 1500*time.Millisecond {
		t.Errorf("got %+v and %+v", events, at)
	}
}

var parsed = map[string][]Event{
	"\xef\xbb\xbfdata:a\n\n\xef\xbb\xbfdata:b\n\n":    {{Data: "a"}},
	"data: a\r\rdata: b\r\ndata:  c\r\n\r\n":          {{Data: "a"}, {Data: "b\n c"}},
	"data\n\ndata\ndata\n\ndata: cut short\n":         {{}, {Data: "\n"}},
	": comment\nDATA: a\nother: b\nevent: lost\n\n":   nil,
	"event: a\ndata: 1\n\ndata: 2\n\n":                {{Type: "a", Data: "1"}, {Data: "2"}},
	"id: 1\n\ndata\n\nid: \x00\ndata\n\nid\ndata\n\n": {{ID: "1"}, {ID: "1"}, {}},
	"retry: soon\nretry: -1\ndata: \xff\n\n":          {{Data: "\uFFFD"}},
}

func TestStreamsAreReadAsTheStandardSays(t *testing.T) {
	for input, want := range parsed {
		if got, at, err := parseAll(strings.NewReader(input), 100); !slices.Equal(got, want) || at.retry != 0 || !errors.Is(err, io.EOF) {
			t.Errorf("%q: got %+v, %+v, %v, want %+v", input, got, at, err, want)
		}
	}
}

func TestTheParserHoldsNoMoreThanItsLimit(t *testing.T) {
	for input, want := range map[string]error{
		"data: 0123456789\n\n":            io.EOF,
		"data: 0123456789a\n\n":           ErrTooLarge,
		strings.Repeat("data\n", 12):      ErrTooLarge,
		":" + strings.Repeat("a", 10_000): ErrTooLarge,
	} {
		if _, _, err := parseAll(strings.NewReader(input), 10); !errors.Is(err, want) {
			t.Errorf("%.30q: got %v, want %v", input, err, want)
		}
	}
}

func TestWhatIsSentIsWhatIsRead(t *testing.T) {
	field, data := rapid.StringOf(rapid.RuneFrom([]rune("a: é"))), rapid.StringOf(rapid.RuneFrom([]rune("a: é\r\n\x00")))
	rapid.Check(t, func(t *rapid.T) {
		stream, body := record()
		var want []Event
		lastID := ""
		for range rapid.IntRange(0, 5).Draw(t, "count") {
			event := Event{field.Draw(t, "id"), rapid.Bool().Draw(t, "reset"), field.Draw(t, "type"), data.Draw(t, "data")}
			if err := stream.Send(event); err != nil {
				t.Fatal(err)
			}
			if event.ID != "" || event.ResetID {
				lastID = event.ID
			}
			want = append(want, Event{ID: lastID, Type: event.Type, Data: strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(event.Data)})
		}
		if got, _, _ := parseAll(iotest.OneByteReader(body), 1<<20); !slices.Equal(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func FuzzParser(f *testing.F) {
	for input := range parsed {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		whole, wholeAt, wholeErr := parseAll(strings.NewReader(input), 64)
		split, splitAt, splitErr := parseAll(iotest.OneByteReader(strings.NewReader(input)), 64)
		if !slices.Equal(whole, split) || wholeAt != splitAt || !errors.Is(wholeErr, splitErr) {
			t.Fatalf("whole: %+v, %v; byte by byte: %+v, %v", whole, wholeErr, split, splitErr)
		}
	})
}
