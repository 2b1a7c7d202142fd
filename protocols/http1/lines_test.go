package http1

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
)

// However a handler cuts and swaps what it was given, copying whole lines changes nothing.
func TestWholeLinesGiveWhatCheckedFieldsGive(t *testing.T) {
	lines := []string{"A: 1", "b:2", "C:  3", "D: 4 ", "E: ", "F: Host: a", "Date: then", "G: x: y", "TE: trailers"}
	rapid.Check(t, func(t *rapid.T) {
		text := "GET /a:%20b HTTP/1.1\r\nHost: a\r\n"
		for _, line := range rapid.SliceOfN(rapid.SampledFrom(lines), 1, 6).Draw(t, "lines") {
			text += line + "\r\n"
		}
		var r message.Request
		if _, fault := parseRequest([]byte(text+"Z: 9\r\n\r\n"), &r); fault != nil {
			t.Fatal(fault)
		}
		fields := r.Header.Fields
		if r.Header.Line(&fields[len(fields)-1]) == nil {
			t.Fatal("an ordinary line is not copied whole")
		}
		parts := [][]byte{r.Host, r.Target, []byte("Content-Length"), []byte("1\r\nA: 2")}
		for _, field := range fields {
			parts = append(parts, field.Name, field.Value)
		}
		cut := func() []byte {
			part := rapid.SampledFrom(parts).Draw(t, "part")
			from := rapid.IntRange(0, len(part)).Draw(t, "from")
			return part[from:rapid.IntRange(from, cap(part)).Draw(t, "to")]
		}
		for i := range fields {
			switch rapid.IntRange(0, 3).Draw(t, "edit") {
			case 0:
				fields[i].Name = cut()
			case 1:
				fields[i].Value = cut()
			case 2:
				fields[i] = message.Field{Name: cut(), Value: cut()}
			}
		}
		got, gotDate := appendFields(nil, &r.Header)
		want, wantDate := appendFields(nil, &message.Header{Fields: fields})
		if !slices.Equal(got, want) || gotDate != wantDate {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
