package rpc

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/rpcwire"
)

// The types that Elio's frames were recorded with.
type (
	empty   struct{}
	text    struct{ S string }
	point   struct{ X, Y int32 }
	colour  uint8
	scalars struct {
		B      bool
		I8     int8
		U8     uint8
		I16    int16
		U16    uint16
		I32    int32
		U32    uint32
		I64    int64
		U64    uint64
		F32    float32
		F64    float64
		Colour colour
		Enum   int32
	}
	shape struct {
		Name   string
		Origin point
		Points []point
	}
	rich struct {
		Text, Empty string
		Blob        []byte
		Fixed       [3]uint16
		Bits        []bool
		Grid        [][]int16
		Scores      map[string]int32
		Places      map[uint16]point
		Some        *uint32
		None        *string
		Shape       *shape
	}
)

var (
	recordedScalars = scalars{true, -2, 200, -300, 65000, -70000, 4000000000, -5000000000, 72623859790382856, 1.5, -2.25, 7, -2}
	recordedRich    = rich{
		Text: "héllo", Blob: []byte{0, 0xff, 0x10}, Fixed: [3]uint16{1, 2, 513}, Bits: []bool{true, false, true},
		Grid: [][]int16{{1, -1}, nil}, Scores: map[string]int32{"a": -1, "b": 2}, Places: map[uint16]point{7: {3, 4}},
		Some: new(uint32(42)), Shape: &shape{"tri", point{-1, 1}, []point{{0, 0}, {5, 6}}},
	}
)

type chain struct{ Next *chain }

// recorded returns the frames by name: those that Elio wrote, and those that it refused.
func recorded(t testing.TB) (valid, invalid map[string][]byte) {
	type vectors []struct{ Name, Hex string }
	var file struct{ Frames, Invalid vectors }
	content, err := os.ReadFile("../../internal/rpcwire/testdata/vectors.json")
	if err = errors.Join(err, json.Unmarshal(content, &file)); err != nil || len(file.Invalid) == 0 {
		t.Fatal("no vectors: ", err)
	}
	byName := func(all vectors) map[string][]byte {
		named := map[string][]byte{}
		for _, v := range all {
			named[v.Name] = unhex(t, v.Hex)
		}
		return named
	}
	return byName(file.Frames), byName(file.Invalid)
}

func unhex(t testing.TB, digits string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func decodeLike(body []byte, example any) (any, error) {
	target := reflect.New(reflect.TypeOf(example))
	err := Unmarshal(body, target.Interface())
	return target.Elem().Interface(), err
}

func TestRecordedBodiesRoundTrip(t *testing.T) {
	valid, _ := recorded(t)
	for name, want := range map[string]any{
		"request_scalars": recordedScalars, "response_scalars": recordedScalars, "request_containers": recordedRich,
		"request_empty": empty{}, "response_empty": empty{}, "request_one_way": text{"note"}, "response_checksum": text{"crc"},
		"request_to_be_cancelled": uint32(5000), "response_after_cancel": true,
	} {
		f, err := rpcwire.NewReader(bytes.NewReader(valid[name]), rpcwire.MaxPayload).Next()
		if err != nil {
			t.Fatal(name, err)
		}
		if got, err := decodeLike(f.Body, want); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s decodes as %+v, %v", name, got, err)
		}
		if got, err := Marshal(want); err != nil || !bytes.Equal(got, f.Body) {
			t.Errorf("%s encodes as %x, %v", name, got, err)
		}
	}
}

func TestDecodingIsAsLenientAsElio(t *testing.T) {
	for body, want := range map[string]any{
		"02":                         true,
		"ff 07":                      new(uint8(7)),
		"02000000 ff00":              "\xff\x00",
		"03000000 0105 0106 0207":    map[uint8]uint8{1: 5, 2: 7},
		"02000000 01 01 09 02 00":    map[uint8]*uint8{1: new(uint8(9)), 2: nil},
		"02000000 0102":              []colour{1, 2},
		"01000000 02000000 03000000": Raw{1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0},
	} {
		if got, err := decodeLike(unhex(t, body), want); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s decodes as %#v, %v", body, got, err)
		}
	}
}

func TestBadBodiesAreRefused(t *testing.T) {
	counted := func(n int) []byte {
		return append(binary.LittleEndian.AppendUint32(nil, uint32(n)), make([]byte, n)...)
	}
	for _, c := range []struct {
		name string
		body []byte
		like any
		want string
	}{
		{"short scalar", unhex(t, "010203"), uint32(0), errShort.Error()},
		{"short string", unhex(t, "05000000 6162"), "", errShort.Error()},
		{"left over", unhex(t, "01 02"), true, "1 bytes follow"},
		{"huge list", unhex(t, "ffffffff 00"), []uint64{}, errShort.Error()},
		{"huge map", unhex(t, "00000001 00"), map[uint8]uint8{}, errShort.Error()},
		{"empty structs", unhex(t, "01000000"), []empty{}, errShort.Error()},
		{"empty arrays", unhex(t, "ffffffff"), [][0]uint8{}, errShort.Error()},
		{"count over the ceiling", counted(maxCount + 1), []bool{}, errTooMany.Error()},
		{"large elements", counted(1000), []struct{ A [1000]uint64 }{}, errTooLarge.Error()},
		{"large map", append(counted(1000), make([]byte, 1000)...), map[uint8]struct{ A [1000]uint64 }{}, errTooLarge.Error()},
		{"large optional", unhex(t, "01"), new([1 << 20]byte), errTooLarge.Error()},
		{"deep", append(bytes.Repeat([]byte{1}, maxDepth+1), 0), chain{}, errTooDeep.Error()},
	} {
		if _, err := decodeLike(c.body, c.like); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v", c.name, err)
		}
	}
	if _, err := decodeLike(append(bytes.Repeat([]byte{1}, maxDepth), 0), chain{}); err != nil {
		t.Errorf("at the greatest depth: %v", err)
	}
}

func TestValuesThatCannotTravelAreNamed(t *testing.T) {
	loop := &chain{}
	loop.Next = loop
	for want, value := range map[string]any{
		"field N of struct { N []int }: int has no fixed width; use int32 or int64": struct{ N []int }{},
		"field hidden":      struct{ hidden bool }{},
		"has no encoding":   map[string]any{},
		"hold a pointer":    map[[1]chain]bool{},
		"only be a whole":   []Raw{},
		"nil has no":        nil,
		"nest more than 10": loop,
	} {
		if _, err := Marshal(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%T: %v", value, err)
		}
	}
	for _, target := range []any{nil, point{}, (*point)(nil), new(int)} {
		if Unmarshal(make([]byte, 8), target) == nil {
			t.Errorf("decoded into a %T", target)
		}
	}
}

func TestMapsAreWrittenInTheOrderOfTheirKeys(t *testing.T) {
	type pair struct {
		A [1]uint16
		B float32
	}
	for want, value := range map[string]any{
		"04000000 fffe ffff 0100 0001":                    map[int16]empty{256: {}, 1: {}, -1: {}, -257: {}},
		"02000000 02000000 6161 01000000 62":              map[string]empty{"b": {}, "aa": {}},
		"03000000 0100000080bf 01000000803f 000100000000": map[pair]empty{{[1]uint16{256}, 0}: {}, {[1]uint16{1}, 1}: {}, {[1]uint16{1}, -1}: {}},
	} {
		for range 20 {
			if got, err := Marshal(value); err != nil || !bytes.Equal(got, unhex(t, want)) {
				t.Fatalf("%v encodes as %x, %v", value, got, err)
			}
		}
	}
}

type everything struct {
	Scalars scalars
	Rich    rich
}

func TestAnyValueRoundTripsAndNoPrefixDecodes(t *testing.T) {
	values := rapid.Make[everything]()
	rapid.Check(t, func(t *rapid.T) {
		value, got := values.Draw(t, "value"), everything{Rich: recordedRich}
		body, err := Marshal(value)
		if err = errors.Join(err, Unmarshal(body, &got)); err != nil || got.Scalars != value.Scalars {
			t.Fatalf("got %+v, %v", got, err)
		}
		if again, err := Marshal(got); err != nil || !bytes.Equal(again, body) {
			t.Fatalf("%x became %x, %v", body, again, err)
		}
		if cut := rapid.IntRange(0, len(body)-1).Draw(t, "cut"); Unmarshal(body[:cut], &got) == nil {
			t.Fatalf("%d of %d bytes decode", cut, len(body))
		}
	})
}

func FuzzUnmarshal(f *testing.F) {
	type tree struct {
		Children []tree
		Named    map[point]*tree
	}
	examples := []any{recordedRich, tree{Children: []tree{{}}, Named: map[point]*tree{{1, 2}: {}}}}
	for _, example := range examples {
		body, _ := Marshal(example)
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, example := range examples {
			value, err := decodeLike(body, example)
			if err != nil {
				continue
			}
			canonical, err := Marshal(value)
			if err != nil || len(canonical) > len(body) {
				t.Fatalf("%x became %x, %v", body, canonical, err)
			}
			if again, err := decodeLike(canonical, example); err != nil || !reflect.DeepEqual(again, value) {
				t.Fatalf("%+v became %+v, %v", value, again, err)
			}
		}
	})
}
