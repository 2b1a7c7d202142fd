package http2

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"golang.org/x/net/http2/hpack"
)

// The first bits of each representation (RFC 7541, section 6). A lower byte begins a literal that is not indexed.
const (
	indexed    = 0x80
	indexing   = 0x40
	sizeUpdate = 0x20
)

// entryOverhead is what an entry of the dynamic table counts for besides its text.
const entryOverhead = 32

// staticTable is learnt from x/net's decoder. No field has the index zero.
var staticTable = func() (table [62]field) {
	decoder := hpack.NewDecoder(0, nil)
	for index := 1; index < len(table); index++ {
		fields, _ := decoder.DecodeFull([]byte{indexed | byte(index)}) // every table has these
		table[index] = newField(slices.Clip([]byte(fields[0].Name)), slices.Clip([]byte(fields[0].Value)))
		table[index].lasting = true
	}
	return table
}()

// A decoder reads the header blocks of one peer (RFC 7541). It allocates only for a new entry of the
// table, whose bytes never change, so that messages can borrow them. It belongs to the reading goroutine.
type decoder struct {
	entries     []field // the dynamic table is those from oldest on
	oldest      int
	size, limit int
}

// decode adds the fields of a whole block to a section, and reports whether the block is valid. They may
// point into the block, and into room, which should have the capacity of maxHuffmanText.
func (d *decoder) decode(block, room []byte, into *section) bool {
	in := blockReader{unread: block, room: room}
	var literal field
	for begun := false; len(in.unread) > 0; {
		f := &literal
		switch first := in.unread[0]; {
		case first >= indexed:
			f = d.at(&in, in.integer(indexed-1))
		case first >= indexing:
			d.readLiteral(&in, in.integer(indexing-1), f)
			d.insert(f, first == indexing)
		case first >= sizeUpdate:
			d.limit = in.integer(sizeUpdate - 1)
			if in.failed || d.limit > tableSize || begun && d.size > 0 {
				return false
			}
			d.evict(d.limit)
			continue
		default:
			d.readLiteral(&in, in.integer(0x0f), f)
		}
		if in.failed {
			return false
		}
		begun = true
		into.add(f)
	}
	return true
}

func (d *decoder) at(in *blockReader, index int) *field {
	switch age := index - len(staticTable); {
	case index == 0 || age >= len(d.entries)-d.oldest:
		in.fail()
		return &staticTable[0]
	case age < 0:
		return &staticTable[index]
	default:
		return &d.entries[len(d.entries)-1-age]
	}
}

func (d *decoder) readLiteral(in *blockReader, nameIndex int, f *field) {
	if nameIndex == 0 {
		f.Name = in.text()
		f.role = roleOf(f.Name)
	} else {
		named := d.at(in, nameIndex)
		f.Name, f.role = named.Name, named.role
	}
	f.Value = in.text()
	f.badValue, f.lasting = !isValue(f.Value), false
}

func entrySize(f *field) int { return len(f.Name) + len(f.Value) + entryOverhead }

// insert copies only a name that is new. Two bytes could otherwise have 4 KiB copied.
func (d *decoder) insert(f *field, newName bool) {
	size := entrySize(f)
	if d.evict(d.limit - size); size > d.limit {
		return
	}
	if newName {
		f.Name = slices.Clip(bytes.Clone(f.Name))
	}
	f.Value, f.lasting = slices.Clip(bytes.Clone(f.Value)), true
	d.entries, d.size = append(d.entries, *f), d.size+size
}

// evict leaves at most size in the table.
func (d *decoder) evict(size int) {
	for d.size > max(size, 0) {
		d.size -= entrySize(&d.entries[d.oldest])
		d.entries[d.oldest] = field{}
		d.oldest++
	}
	if 4*d.oldest > len(d.entries) {
		d.entries, d.oldest = slices.Delete(d.entries, 0, d.oldest), 0
	}
}

// A blockReader reads the integers and strings of a block. After a failure they are all empty.
type blockReader struct {
	unread []byte
	room   []byte // the strings so far that had Huffman's code
	failed bool
}

func (r *blockReader) fail() { r.unread, r.failed = nil, true }

// integer reads one whose prefix is full at limit. The caller has seen its first byte.
func (r *blockReader) integer(limit byte) int {
	n := r.unread[0] & limit
	if r.unread = r.unread[1:]; n < limit {
		return int(n)
	}
	return r.longInteger(limit)
}

func (r *blockReader) longInteger(limit byte) int {
	const maxLength = 9
	rest, length := binary.Uvarint(r.unread)
	if length <= 0 || length > maxLength || rest > math.MaxInt32-math.MaxUint8 {
		r.fail()
		return 0
	}
	r.unread = r.unread[length:]
	return int(limit) + int(rest)
}

func (r *blockReader) text() []byte {
	const huffman = 0x80
	if len(r.unread) == 0 {
		r.fail()
		return nil
	}
	coded := r.unread[0] >= huffman
	length := r.integer(huffman - 1)
	if length > len(r.unread) {
		r.fail()
		return nil
	}
	text := r.unread[:length:length]
	if r.unread = r.unread[length:]; !coded || length == 0 {
		return text
	}
	start := len(r.room)
	room, ok := appendHuffman(r.room, text)
	if r.room = room; !ok {
		r.fail()
	}
	return slices.Clip(room[start:])
}
