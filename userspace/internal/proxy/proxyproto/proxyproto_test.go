package proxyproto

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

const (
	v2    = "\r\n\r\n\x00\r\nQUIT\n"
	ends4 = "\xc6\x12\x00\x01\xc6\x12\x00\x02\x30\x39\x01\xbb"
	from4 = "198.18.0.1:12345"
	to4   = "198.18.0.2:443"
)

var good = []struct{ header, source, destination string }{
	{"PROXY TCP4 198.18.0.1 198.18.0.2 12345 443\r\n", from4, to4},
	{"PROXY TCP6 2001:DB8::1 2001:db8::2 0 65535\r\n", "[2001:db8::1]:0", "[2001:db8::2]:65535"},
	{"PROXY TCP6 ::ffff:198.18.0.1 ::ffff:c612:2 12345 443\r\n", from4, to4},
	{"PROXY UNKNOWN\r\n", "", ""},
	{"PROXY UNKNOWN " + strings.Repeat("f", 91) + "\r\n", "", ""},
	{v2 + "\x21\x11\x00\x0c" + ends4, from4, to4},
	{v2 + "\x21\x11\xff\xff" + ends4 + "\x04\xff\xf0" + strings.Repeat("\x00", 0xfff0), from4, to4},
	{v2 + "\x20\x00\x00\x00", "", ""},
	{v2 + "\x20\x11\x00\x0c" + ends4, "", ""},
	{v2 + "\x21\x00\x00\x00", "", ""},
	{v2 + "\x21\x12\x00\x0c" + ends4, "", ""},
	{v2 + "\x21\x31\x00\xd8" + strings.Repeat("\x00", 216), "", ""},
}

func end(text string) netip.AddrPort {
	if text == "" {
		return netip.AddrPort{}
	}
	return netip.MustParseAddrPort(text)
}

func TestReadTakesTheHeaderAndNothingMore(t *testing.T) {
	for _, c := range good {
		for _, deliver := range []func(io.Reader) io.Reader{func(r io.Reader) io.Reader { return r }, iotest.OneByteReader, iotest.HalfReader} {
			stream := strings.NewReader(c.header + "GET")
			source, destination, err := Read(deliver(stream))
			if err != nil || source != end(c.source) || destination != end(c.destination) || stream.Len() != len("GET") {
				t.Errorf("%.60q gave %v, %v, %v and left %d bytes", c.header, source, destination, err, stream.Len())
			}
		}
	}
}

func TestHeaderThatIsCutShortIsAnError(t *testing.T) {
	for _, c := range good {
		for length := 1; length < min(len(c.header), 300); length++ {
			if _, _, err := Read(strings.NewReader(c.header[:length])); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%q gave %v", c.header[:length], err)
			}
		}
	}
	if _, _, err := Read(strings.NewReader("")); !errors.Is(err, io.EOF) {
		t.Errorf("an empty stream gave %v", err)
	}
}

func TestBadHeadersAreRefused(t *testing.T) {
	for header, want := range map[string]error{
		"G":                                                 ErrMissing,
		"POST / HTTP/1.1\r\n":                               ErrMissing,
		"PRI * HTTP/2.0\r\n":                                ErrMissing,
		"\x16\x03\x01":                                      ErrMissing,
		"\r\n\r\nGET / HTTP/1.1\r\n":                        ErrMissing,
		"PROXY UNKNOWN\n":                                   ErrMalformed,
		"PROXY TCP6 ::1 ::1 1\r\n":                          ErrMalformed,
		"PROXY TCP6 ::1 ::1 1 1 \r\n":                       ErrMalformed,
		"PROXY TCP6 ::1 ::1 01 1\r\n":                       ErrMalformed,
		"PROXY TCP6 ::1 ::1 +1 1\r\n":                       ErrMalformed,
		"PROXY TCP6 ::1 ::1 1 65536\r\n":                    ErrMalformed,
		"PROXY TCP6 ::1%lo ::1 1 1\r\n":                     ErrMalformed,
		"PROXY TCP4 ::1 ::1 1 1\r\n":                        ErrMalformed,
		"PROXY UDP6 ::1 ::1 1 1\r\n":                        ErrMalformed,
		"PROXY TCP4 198.018.0.1 198.18.0.2 1 1\r\n":         ErrMalformed,
		"PROXY UNKNOWN " + strings.Repeat("f", 92) + "\r\n": ErrMalformed,
		v2 + "\x11\x11\x00\x0c" + ends4:                     ErrMalformed,
		v2 + "\x22\x11\x00\x0c" + ends4:                     ErrMalformed,
		v2 + "\x21\x41\x00\x0c" + ends4:                     ErrMalformed,
		v2 + "\x21\x13\x00\x0c" + ends4:                     ErrMalformed,
		v2 + "\x21\x21\x00\x0c" + ends4:                     ErrMalformed,
	} {
		if _, _, err := Read(strings.NewReader(header)); !errors.Is(err, want) {
			t.Errorf("%q gave %v, want %v", header, err, want)
		}
	}
}

func TestAppendWritesWhatTheSpecificationShows(t *testing.T) {
	for _, c := range []struct {
		version                   int
		source, destination, want string
	}{
		{1, from4, to4, "PROXY TCP4 198.18.0.1 198.18.0.2 12345 443\r\n"},
		{1, "[::ffff:198.18.0.1]:1", "", "PROXY TCP4 198.18.0.1 0.0.0.0 1 0\r\n"},
		{1, "[fe80::1%eth0]:1", to4, "PROXY TCP6 fe80::1 ::ffff:198.18.0.2 1 443\r\n"},
		{1, "[2001:db8::1]:1", "", "PROXY TCP6 2001:db8::1 :: 1 0\r\n"},
		{1, "", to4, "PROXY UNKNOWN\r\n"},
		{2, from4, to4, v2 + "\x21\x11\x00\x0c" + ends4},
		{2, "", "", v2 + "\x20\x00\x00\x00"},
	} {
		if got := Append([]byte("x"), c.version, end(c.source), end(c.destination)); string(got) != "x"+c.want {
			t.Errorf("got %q, want %q after the x", got, c.want)
		}
	}
}

func TestWhatIsAppendedIsReadBack(t *testing.T) {
	ends := rapid.Custom(func(t *rapid.T) netip.AddrPort {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		address, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "address"))
		return netip.AddrPortFrom(address.Unmap(), rapid.Uint16().Draw(t, "port"))
	})
	rapid.Check(t, func(t *rapid.T) {
		source, destination := ends.Draw(t, "source"), ends.Draw(t, "destination")
		after := rapid.SliceOf(rapid.Byte()).Draw(t, "after")
		stream := bytes.NewReader(append(Append(nil, rapid.IntRange(1, 2).Draw(t, "version"), source, destination), after...))
		if from, to, err := Read(stream); err != nil || from != source || to != destination || stream.Len() != len(after) {
			t.Fatalf("got %v, %v, %v with %d bytes left", from, to, err, stream.Len())
		}
	})
}

func FuzzRead(f *testing.F) {
	for _, c := range good {
		f.Add([]byte(c.header[:min(len(c.header), 300)]))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		whole, dripped := bytes.NewReader(input), bytes.NewReader(input)
		source, destination, err := Read(whole)
		from, to, drippedErr := Read(iotest.OneByteReader(dripped))
		if from != source || to != destination || (err == nil) != (drippedErr == nil) || err == nil && whole.Len() != dripped.Len() {
			t.Fatalf("whole: %v, %v, %v; byte by byte: %v, %v, %v", source, destination, err, from, to, drippedErr)
		}
		for version := 1; version <= 2; version++ {
			if from, to, err := Read(bytes.NewReader(Append(nil, version, source, destination))); err != nil || from != source || to != destination {
				t.Fatalf("%v, %v came back as %v, %v, %v", source, destination, from, to, err)
			}
		}
	})
}
