package rpcwire

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"reflect"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"
)

type vector struct {
	Name, Hex  string
	Type       Type
	Flags      Flags
	ID, Method uint32
	Length     int
	Timeout    time.Duration `json:"timeout_ms"`
	wire       []byte
}

func recorded(t testing.TB) (valid, invalid []vector) {
	var file struct{ Frames, Invalid []vector }
	text, err := os.ReadFile("testdata/vectors.json")
	if err = errors.Join(err, json.Unmarshal(text, &file)); err != nil || len(file.Frames) != 21 || len(file.Invalid) != 13 {
		t.Fatalf("%d good and %d bad frames: %v", len(file.Frames), len(file.Invalid), err)
	}
	for _, vectors := range [][]vector{file.Frames, file.Invalid} {
		for i, v := range vectors {
			if vectors[i].wire, err = hex.DecodeString(v.Hex); err != nil {
				t.Fatal(err)
			}
		}
	}
	return file.Frames, file.Invalid
}

func reading(wire []byte) *Reader { return NewReader(bytes.NewReader(wire), MaxPayload) }

func skip(r *Reader) error {
	if _, err := r.Header(); err != nil {
		return err
	}
	return r.Skip()
}

func TestRecordedFramesRoundTrip(t *testing.T) {
	valid, _ := recorded(t)
	for _, v := range valid {
		f, err := NewReader(iotest.OneByteReader(bytes.NewReader(v.wire)), MaxPayload).Next()
		want := Frame{ID: v.ID, Type: v.Type, Flags: v.Flags, Method: v.Method, Timeout: v.Timeout * time.Millisecond, Body: f.Body}
		if err != nil || !reflect.DeepEqual(f, want) || f.PayloadSize() != v.Length || !bytes.Equal(f.Append(nil), v.wire) {
			t.Errorf("%s: read %+v, %v; wrote %x", v.Name, f, err, f.Append(nil))
		}
		if f.Type == Error {
			if code, message, ok := ParseFailure(f.Body); !ok || !bytes.Equal(Failure(f.ID, code, message).Append(nil), v.wire) {
				t.Errorf("%s: code %d, message %q, %v", v.Name, code, message, ok)
			}
		}
	}
}

func TestRecordedBadFramesAreRefused(t *testing.T) {
	_, invalid := recorded(t)
	for _, v := range invalid {
		if _, err := reading(v.wire).Next(); !errors.Is(err, ErrProtocol) {
			t.Errorf("reading %s: %v", v.Name, err)
		}
		if err := skip(reading(v.wire)); !errors.Is(err, ErrProtocol) {
			t.Errorf("skipping %s: %v", v.Name, err)
		}
	}
}

func TestEndInsideAFrameIsUnexpected(t *testing.T) {
	wire := Frame{Flags: HasTimeout | HasChecksum, Body: []byte("body")}.Append(nil)
	for cut := range wire {
		want := io.ErrUnexpectedEOF
		if cut == 0 {
			want = io.EOF
		}
		_, readErr := reading(wire[:cut]).Next()
		if skipErr := skip(reading(wire[:cut])); !errors.Is(readErr, want) || !errors.Is(skipErr, want) {
			t.Errorf("after %d bytes: read: %v; skip: %v", cut, readErr, skipErr)
		}
	}
}

func TestLimitIsJudgedFromTheHeader(t *testing.T) {
	wire := Frame{Flags: HasTimeout, Body: make([]byte, 96)}.Append(nil)
	if _, err := NewReader(bytes.NewReader(wire), 100).Next(); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := NewReader(bytes.NewReader(wire[:HeaderSize]), 99).Next(); !errors.Is(err, ErrProtocol) {
		t.Errorf("over the limit: %v", err)
	}
}

func TestMemoryFollowsWhatArrivesAndNotWhatIsAnnounced(t *testing.T) {
	const arrived = 100 << 10
	r := reading(Frame{Body: make([]byte, MaxPayload)}.Append(nil)[:arrived])
	if _, err := r.Next(); !errors.Is(err, io.ErrUnexpectedEOF) || cap(r.buffer.B) > 2*arrived {
		t.Errorf("holds %d bytes after %d: %v", cap(r.buffer.B), arrived, err)
	}
}

func TestFailureNeverHasCodeZero(t *testing.T) {
	if code, _, _ := ParseFailure(Failure(1, 0, "").Body); code != CodeInternal {
		t.Errorf("code %d", code)
	}
}

func TestTimeoutsAreClampedToWhatTravels(t *testing.T) {
	for given, want := range map[time.Duration]time.Duration{-time.Second: 0, 1999 * time.Microsecond: time.Millisecond, 2 * MaxTimeout: MaxTimeout} {
		if f, err := reading(Frame{Flags: HasTimeout, Timeout: given}.Append(nil)).Next(); err != nil || f.Timeout != want {
			t.Errorf("%v became %v, %v", given, f.Timeout, err)
		}
	}
}

// pieces yields at most size bytes to each read.
type pieces struct {
	io.Reader
	size int
}

func (p pieces) Read(b []byte) (int, error) { return p.Reader.Read(b[:min(len(b), p.size)]) }

func TestAnyRunOfFramesSurvivesAnySplit(t *testing.T) {
	request := rapid.Custom(func(t *rapid.T) Frame {
		body := bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 0, 7).Draw(t, "pattern"), rapid.IntRange(0, readSize).Draw(t, "repeats"))
		flags := Flags(rapid.Byte().Draw(t, "flags")) & (HasTimeout | HasChecksum | OneWay)
		return Frame{ID: rapid.Uint32().Draw(t, "id"), Method: rapid.Uint32().Draw(t, "method"), Flags: flags, Timeout: time.Second, Body: body}
	})
	rapid.Check(t, func(t *rapid.T) {
		frames := rapid.SliceOfN(request, 1, 8).Draw(t, "frames")
		var wire []byte
		for _, f := range frames {
			wire = f.Append(wire)
		}
		r := NewReader(pieces{bytes.NewReader(wire), rapid.IntRange(1, 4*readSize).Draw(t, "piece")}, MaxPayload)
		defer r.Release()
		for i, want := range frames {
			if rapid.Bool().Draw(t, "skip") {
				if err := skip(r); err != nil {
					t.Fatal(err)
				}
			} else if got, err := r.Next(); err != nil || !bytes.Equal(got.Append(nil), want.Append(nil)) {
				t.Fatalf("frame %d differs: %v", i, err)
			}
		}
		if _, err := r.Next(); !errors.Is(err, io.EOF) {
			t.Fatalf("at the end: %v", err)
		}
	})
}

func FuzzReader(f *testing.F) {
	valid, invalid := recorded(f)
	for _, v := range append(valid, invalid...) {
		f.Add(v.wire)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		reader, skipper := reading(wire), reading(wire)
		defer reader.Release()
		defer skipper.Release()
		for {
			frame, err := reader.Next()
			if skipErr := skip(skipper); (err == nil) != (skipErr == nil) {
				t.Fatalf("read: %v; skip: %v", err, skipErr)
			}
			if err != nil {
				return
			}
			var same bool
			if wire, same = bytes.CutPrefix(wire, frame.Append(nil)); !same {
				t.Fatalf("%+v is written differently", frame)
			}
			if _, message, ok := ParseFailure(frame.Body); ok && len(message) != len(frame.Body)-failurePrefix {
				t.Fatalf("message %q from %x", message, frame.Body)
			}
		}
	})
}
