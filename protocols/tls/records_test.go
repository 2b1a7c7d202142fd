package tls

import (
	"encoding/binary"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// wholeRecords is the counter's model.
func wholeRecords(input []byte) (count int) {
	for ; len(input) >= recordHeaderSize; count++ {
		size := recordHeaderSize + int(binary.BigEndian.Uint16(input[3:]))
		if size > len(input) {
			break
		}
		input = input[size:]
	}
	return count
}

func wantRecordsCounted(t rapid.TB, input []byte, pieceSize int) {
	var counter recordCounter
	seen, ended := 0, 0
	for piece := range slices.Chunk(input, pieceSize) {
		seen, ended = seen+len(piece), ended+counter.advance(piece)
		if want := wholeRecords(input[:seen]); ended != want {
			t.Fatalf("%d records have ended after %d bytes, want %d", ended, seen, want)
		}
	}
}

func TestRecordsAreCountedHoweverTheyAreCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var input []byte
		for _, length := range rapid.SliceOfN(rapid.Uint16Max(600), 1, 8).Draw(t, "lengths") {
			input = append(binary.BigEndian.AppendUint16(append(input, 23, 3, 3), length), make([]byte, length)...)
		}
		wantRecordsCounted(t, input, rapid.IntRange(1, len(input)).Draw(t, "piece"))
	})
}

func FuzzRecordCounter(f *testing.F) {
	f.Add([]byte("\x17\x03\x03\x00\x01a\x17\x03\x03\x00\x00"), uint8(2))
	f.Fuzz(func(t *testing.T, input []byte, pieceSize uint8) { wantRecordsCounted(t, input, 1+int(pieceSize)) })
}
