package tcp

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

const recordHeader = 5

// recorder is a server that hangs up on whatever it is sent.
type recorder struct {
	tap
	sent []byte
}

func (r *recorder) Read([]byte) (int, error) { return 0, io.EOF }

func (r *recorder) Write(p []byte) (int, error) {
	r.sent = append(r.sent, p...)
	return len(p), nil
}

// clientHello returns the first record that crypto/tls sends.
func clientHello(name string, version uint16) []byte {
	var server recorder
	_ = tls.Client(&server, &tls.Config{ServerName: name, InsecureSkipVerify: true, MinVersion: version, MaxVersion: version}).Handshake()
	return server.sent[:recordHeader+binary.BigEndian.Uint16(server.sent[3:])]
}

// records frames a handshake message in records of that size.
func records(message []byte, size int) (wire []byte) {
	for piece := range slices.Chunk(message, size) {
		wire = binary.BigEndian.AppendUint16(append(wire, handshakeRecord, 3, 1), uint16(len(piece)))
		wire = append(wire, piece...)
	}
	return wire
}

// arriving yields the bytes in pieces of that size, and then the error.
func arriving(wire []byte, size int, then error) io.Reader {
	var pieces []io.Reader
	for piece := range slices.Chunk(wire, size) {
		pieces = append(pieces, bytes.NewReader(piece))
	}
	return io.MultiReader(append(pieces, iotest.ErrReader(then))...)
}

func TestNameIsFoundHoweverTheHelloIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.StringMatching(`([a-zA-Z][a-zA-Z0-9-]{0,20}\.){0,4}[a-z]{1,8}|`).Draw(t, "name")
		version := rapid.SampledFrom([]uint16{tls.VersionTLS10, tls.VersionTLS12, tls.VersionTLS13}).Draw(t, "version")
		wire := records(clientHello(want, version)[recordHeader:], rapid.IntRange(1, 2000).Draw(t, "record"))
		// A read past the hello would wait for a client that is itself waiting.
		name, taken, err := readHello(arriving(wire, rapid.IntRange(1, 2000).Draw(t, "piece"), os.ErrDeadlineExceeded))
		if name != strings.ToLower(want) || !bytes.Equal(taken, wire) || err != nil {
			t.Fatalf("got %q, %d of %d bytes, %v", name, len(taken), len(wire), err)
		}
	})
}

func TestHelloThatStopsHalfWayFailsUnlessTheInputEnded(t *testing.T) {
	hello := clientHello("app.test", tls.VersionTLS13)
	rapid.Check(t, func(t *rapid.T) {
		part := hello[:rapid.IntRange(1, len(hello)-1).Draw(t, "length")]
		for ending, want := range map[error]error{io.EOF: nil, os.ErrDeadlineExceeded: os.ErrDeadlineExceeded} {
			if name, taken, err := readHello(arriving(part, 100, ending)); name != "" || !bytes.Equal(taken, part) || !errors.Is(err, want) {
				t.Fatalf("after %v, got %q, %d bytes, %v", ending, name, len(taken), err)
			}
		}
	})
}

func TestOtherProtocolIsKnownByItsFirstByte(t *testing.T) {
	if name, taken, err := readHello(arriving([]byte("S"), 1, os.ErrDeadlineExceeded)); name != "" || string(taken) != "S" || err != nil {
		t.Errorf("got %q, %q, %v", name, taken, err)
	}
}

func TestOversizedHelloIsRefusedAtTheLimit(t *testing.T) {
	message := append([]byte{1, 0, 0xff, 0xff}, make([]byte, 0xffff)...)
	if _, taken, err := readHello(bytes.NewReader(records(message, 1000))); len(taken) != maxHello || !errors.Is(err, errHelloTooLarge) {
		t.Errorf("took %d bytes, and got %v", len(taken), err)
	}
}

func TestNameTooLongForDNSCountsAsNone(t *testing.T) {
	longest := strings.Repeat("a", maxName)
	for sent, want := range map[string]string{longest: longest, longest + "a": ""} {
		if name, _, err := readHello(bytes.NewReader(clientHello(sent, tls.VersionTLS13))); name != want || err != nil {
			t.Errorf("a name of %d bytes gave %q, %v", len(sent), name, err)
		}
	}
}

func FuzzReadHello(f *testing.F) {
	f.Add(clientHello("app.test", tls.VersionTLS13))
	f.Add(records(clientHello("app.test", tls.VersionTLS12)[recordHeader:], 7))
	f.Add([]byte("SSH-2.0-client\r\n"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		input := bytes.NewReader(wire)
		name, taken, err := readHello(input)
		if !bytes.Equal(taken, wire[:len(wire)-input.Len()]) || len(taken) > maxHello {
			t.Fatalf("kept %d bytes, and read %d", len(taken), len(wire)-input.Len())
		}
		if len(name) > maxName || err != nil && len(taken) < maxHello {
			t.Fatalf("got %q, %v", name, err)
		}
	})
}
