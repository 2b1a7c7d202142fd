package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/userspace"
)

var anyPrefix = rapid.Custom(func(t *rapid.T) netip.Prefix {
	size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
	address, _ := netip.AddrFromSlice(rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "address"))
	address = address.Unmap()
	return netip.PrefixFrom(address, address.BitLen()-rapid.IntRange(0, address.BitLen()).Draw(t, "host bits")).Masked()
})

// parsed returns all the bans of a file, or its error.
func parsed(text string) (bans []userspace.Ban, err error) {
	list, err := parseBanFile("f", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	for ban, err := range list {
		if err != nil {
			return nil, err
		}
		bans = append(bans, ban)
	}
	return bans, nil
}

// saved returns text as some editor or shell would write it.
func saved(t *rapid.T, text string) string {
	text = strings.ReplaceAll(text, "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "line end"))
	switch rapid.IntRange(0, 2).Draw(t, "encoding") {
	case 1:
		return "\ufeff" + text
	case 2:
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	}
	return text
}

func TestBanListReadsTheSameHoweverItIsSaved(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []userspace.Ban
		var lines []string
		for _, prefix := range rapid.SliceOf(anyPrefix).Draw(t, "prefixes") {
			want = append(want, userspace.Ban{Prefix: prefix})
			spelling := prefix.String()
			if prefix.IsSingleIP() {
				spelling = strings.ToUpper(prefix.Addr().String())
			}
			layout := rapid.SampledFrom([]string{"%s", " \t%s ", "%s # note", "%s;SBL1", "# 198.18.0.1\n\n%s"}).Draw(t, "layout")
			lines = append(lines, fmt.Sprintf(layout, spelling))
		}
		got, err := parsed(saved(t, strings.Join(lines, "\n")))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestPrintedBansReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		expires := time.Unix(rapid.Int64Range(0, 1<<32).Draw(t, "expires"), 0).UTC()
		want := []userspace.Ban{
			{Prefix: anyPrefix.Draw(t, "first"), Scope: "service", Origin: "limit", Expires: &expires},
			{Prefix: anyPrefix.Draw(t, "second"), Scope: "host", Reason: rapid.StringN(0, 50, -1).Draw(t, "reason"), Created: expires},
		}
		printed, _ := json.MarshalIndent(userspace.Bans{Bans: want}, "", "  ")
		var streamed strings.Builder
		if err := printBans(&streamed, want); err != nil || streamed.String() != printableJSON(printed)+"\n" {
			t.Fatalf("printed %s, %v", &streamed, err)
		}
		got, err := parsed(saved(t, streamed.String()))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestBanFileMistakesNameTheirLines(t *testing.T) {
	const first = "{\"bans\": [\n{\"prefix\": \"198.18.0.1\"},\n"
	for _, test := range []struct{ text, want string }{
		{"198.18.0.1\r\n\r\nexample.com\r\n", "f:3: "},
		{"198.18.0.1 198.18.0.2", "f:1: "},
		{"bad\n198.18.0.1\nworse", "f:3: "},
		{first + `{"prefix": "198.18.0.1/33"}]}`, "f:3: "},
		{first + `{"address": "198.18.0.2"}]}`, "f:3: "},
		{first + `{"prefix": "198.18.0.2", "scope": "world"}]}`, "f:3: "},
		{first + `{"prefix": "198.18.0.2", "expires": "soon"}]}`, "f:3: "},
		{first + `{"prefix": "198.18.0.2"}`, "f:3: "},
		{first + `{"prefix": "198.`, "f:3: "},
		{"{\"bans\": []}\n{\"bans\": []}", "f:2: text follows"},
		{`{"packets": {}}`, "f:1: expected"},
	} {
		bans, err := parsed(test.text)
		if _, isUsage := errors.AsType[usageError](err); !isUsage || bans != nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.80q: got %d bans and %v; want %q", test.text, len(bans), err, test.want)
		}
	}
}

func TestBanFileStopsAtItsLimit(t *testing.T) {
	file := banFile{name: "f", text: "::1\n::2\n::3\n", bans: maxBanFileBans - 1, yield: func(userspace.Ban, error) bool { return true }}
	file.readLines()
	if len(file.mistakes) != 1 || !strings.HasPrefix(file.mistakes[0].Error(), "f:2: more than") {
		t.Errorf("got %v", file.mistakes)
	}
}

func TestWrongFileGivesAShortError(t *testing.T) {
	_, err := parsed(strings.Repeat(strings.Repeat("x", 5000)+"\n", 500))
	if size := len(fmt.Sprint(err)); err == nil || size > 300*maxMistakes {
		t.Errorf("the error has %d bytes", size)
	}
}

func FuzzBanFile(f *testing.F) {
	f.Add("\ufeff198.18.0.1 # one\r\n::ffff:198.18.0.0/120\n")
	f.Add(`{"bans": [{"prefix": "2001:db8::/32", "scope": "host", "expires": null}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		bans, _ := parsed(text)
		for _, ban := range bans {
			if prefix := ban.Prefix; !prefix.IsValid() || prefix != prefix.Masked() || prefix.Addr().Is4In6() {
				t.Fatalf("%v is not canonical", prefix)
			}
		}
	})
}
