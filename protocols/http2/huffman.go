package http2

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"golang.org/x/net/http2/hpack"
)

// A huffmanCode is the code of one byte (RFC 7541, appendix B).
type huffmanCode struct {
	bits   uint32 // from the highest on
	length uint8
	symbol byte
}

// huffmanCodes are in the order of their bits. They are learnt from x/net's encoder.
var huffmanCodes = func() []huffmanCode {
	// The code for the end of a string is only ever padding, so no input is long enough for it.
	codes := []huffmanCode{{bits: 0xfffffffc, length: math.MaxUint8}}
	for symbol := range 256 {
		eight := string(slices.Repeat([]byte{byte(symbol)}, 8)) // takes a byte for each bit of the code
		encoded := hpack.AppendHuffmanString(nil, eight)
		spare := 32 - len(encoded)
		codes = append(codes, huffmanCode{binary.BigEndian.Uint32(encoded) >> spare << spare, uint8(len(encoded)), byte(symbol)})
	}
	slices.SortFunc(codes, func(a, b huffmanCode) int { return cmp.Compare(a.bits, b.bits) })
	return codes
}()

// shortCodes gives the code that a byte starts with, if it holds all of one. Letters and digits have such codes.
var shortCodes = func() (table [256]struct{ length, symbol uint8 }) {
	for first := range table {
		if code := findCode(uint32(first) << 24); code.length <= 8 {
			table[first].length, table[first].symbol = code.length, code.symbol
		}
	}
	return table
}()

func findCode(bits uint32) huffmanCode {
	return huffmanCodes[sort.Search(len(huffmanCodes), func(i int) bool { return huffmanCodes[i].bits > bits })-1]
}

// maxHuffmanText is the most that so many bytes can stand for.
func maxHuffmanText(encoded int) int { return encoded * 8 / 5 }

// appendHuffman decodes a string. It fails unless that ends in at most seven bits of padding, all of them ones.
func appendHuffman(text, encoded []byte) (_ []byte, ok bool) {
	var bits uint64 // from the highest on
	var count uint8
	for {
		if count < 32 {
			for ; count <= 56 && len(encoded) > 0; encoded = encoded[1:] {
				bits, count = bits|uint64(encoded[0])<<((56-count)&63), count+8
			}
		}
		next := shortCodes[bits>>56]
		if next.length == 0 {
			code := findCode(uint32(bits >> 32))
			next.length, next.symbol = code.length, code.symbol
		}
		if next.length > count {
			return text, count < 8 && bits == ^(math.MaxUint64>>count)
		}
		text = append(text, next.symbol)
		bits, count = bits<<(next.length&63), count-next.length
	}
}
