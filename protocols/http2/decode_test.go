package http2

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
)

// twins are our decoder and x/net's, which must agree on every block.
type twins struct {
	ours   decoder
	theirs *hpack.Decoder
	// lent are the values that were said to last, each beside a copy.
	lent [][2][]byte
}

func newTwins() *twins {
	return &twins{ours: decoder{limit: tableSize}, theirs: hpack.NewDecoder(tableSize, nil)}
}

func (d *twins) agree(t rapid.TB, block []byte) (valid bool) {
	fields, err := d.theirs.DecodeFull(block)
	var got, want section
	for _, f := range fields {
		want.add(new(newField([]byte(f.Name), []byte(f.Value))))
	}
	encoded, room := bytes.Clone(block), make([]byte, 0, maxHuffmanText(len(block)))
	valid = d.ours.decode(encoded, room, &got)
	// x/net takes a second change of size for one that follows a field, though RFC 7541 allows two.
	excused := err != nil && strings.Contains(err.Error(), "MUST occur at the beginning")
	if valid != (err == nil) && !excused {
		t.Fatalf("%x: ours says %v, and x/net %v", block, valid, err)
	}
	if err != nil {
		return false
	}
	same := func(a, b field) bool {
		if a.lasting {
			d.lent = append(d.lent, [2][]byte{a.Value, b.Value})
		}
		return bytes.Equal(a.Name, b.Name) && bytes.Equal(a.Value, b.Value) && a.role == b.role && a.badValue == b.badValue
	}
	if got.size != want.size || got.fault != want.fault || !slices.EqualFunc(got.pseudo, want.pseudo, same) || !slices.EqualFunc(got.fields, want.fields, same) {
		t.Fatalf("%x: got %+v, want %+v", block, got, want)
	}
	clear(encoded)
	clear(room[:cap(room)])
	for _, value := range d.lent {
		if !bytes.Equal(value[0], value[1]) {
			t.Fatalf("%q has become %q", value[1], value[0])
		}
	}
	return true
}

func TestTheDecoderFollowsAnEncodersTable(t *testing.T) {
	names := rapid.OneOf(rapid.SampledFrom([]string{"cookie", "accept", "te", "x-a", "X-b", ""}), rapid.StringMatching(`[a-c]{1,3}`))
	values := rapid.OneOf(rapid.StringMatching(`[a-c]{0,2}`), rapid.String(), rapid.Map(rapid.IntRange(0, 5000), func(n int) string { return strings.Repeat("e", n) }))
	seeded(t, func(t *rapid.T) {
		var block bytes.Buffer
		d, encoder := newTwins(), hpack.NewEncoder(&block)
		for range rapid.IntRange(1, 20).Draw(t, "blocks") {
			block.Reset()
			if rapid.IntRange(0, 5).Draw(t, "resize") == 0 {
				encoder.SetMaxDynamicTableSize(rapid.Uint32Range(0, tableSize).Draw(t, "size"))
			}
			for range rapid.IntRange(1, 12).Draw(t, "fields") {
				_ = encoder.WriteField(hpack.HeaderField{
					Name: names.Draw(t, "name"), Value: values.Draw(t, "value"), Sensitive: rapid.IntRange(0, 3).Draw(t, "secret") == 0,
				})
			}
			if !d.agree(t, block.Bytes()) {
				t.Fatal("a valid block was refused")
			}
		}
	})
}

func TestHuffmanCodesAreReadAsXNetReadsThem(t *testing.T) {
	check := func(t rapid.TB, encoded []byte) {
		want, err := hpack.HuffmanDecodeToString(encoded)
		got, ok := appendHuffman(nil, encoded)
		if ok != (err == nil) || ok && string(got) != want || len(got) > maxHuffmanText(len(encoded)) {
			t.Fatalf("%x: got %q and %v, want %q and %v", encoded, got, ok, want, err)
		}
	}
	for pair := range 1 << 16 {
		two := []byte{byte(pair >> 8), byte(pair)}
		check(t, two)
		check(t, append([]byte{0xff, 0xff}, two...))
		check(t, hpack.AppendHuffmanString(nil, string(two)))
	}
	seeded(t, func(t *rapid.T) {
		encoded := hpack.AppendHuffmanString(nil, string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
		check(t, append(encoded, rapid.SliceOfN(rapid.Byte(), 0, 2).Draw(t, "tail")...))
	})
}

func TestEveryStaticNameIsSentAsItsIndex(t *testing.T) {
	const firstOrdinary = 15
	for _, entry := range staticTable[firstOrdinary:] {
		encoded := appendField(nil, bytes.ToUpper(entry.Name), nil)
		if got := must.Get(hpack.NewDecoder(0, nil).DecodeFull(encoded)); len(encoded) > 3 || got[0].Name != string(entry.Name) {
			t.Errorf("%s became %x", entry.Name, encoded)
		}
	}
}

// FuzzDecoder compares our decoder with x/net's, over three blocks that share a table.
func FuzzDecoder(f *testing.F) {
	index := indexer()
	first := bytes.Clone(index(get("cookie", "a=b", "x-long", strings.Repeat("a", 200))...))
	f.Add(first, bytes.Clone(index(get("cookie", "a=b", "x-long", "\x00é")...)), []byte{0x3f, 0x20, 0xbe, 0x7e, 0x01, 'a', 0x1f, 0x2f, 0x00})
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		d := newTwins()
		_ = d.agree(t, first) && d.agree(t, second) && d.agree(t, third)
	})
}
