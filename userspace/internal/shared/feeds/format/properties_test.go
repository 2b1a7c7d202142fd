package format

import (
	"bytes"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// corners start blocks of 256 addresses, few enough to try each, at both ends of both families.
var corners = []string{"0.0.0.0", "198.18.0.0", "255.255.255.0", "::", "2001:db8::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ff00"}

func addressIn(corner string, offset byte) netip.Addr {
	octets := netip.MustParseAddr(corner).AsSlice()
	octets[len(octets)-1] = offset
	address, _ := netip.AddrFromSlice(octets)
	return address
}

func everyAddress(yield func(netip.Addr) bool) {
	for _, corner := range corners {
		for offset := range 256 {
			if !yield(addressIn(corner, byte(offset))) {
				return
			}
		}
	}
}

var somePrefix = rapid.Custom(func(t *rapid.T) netip.Prefix {
	address := addressIn(rapid.SampledFrom(corners).Draw(t, "corner"), rapid.Byte().Draw(t, "offset"))
	return netip.PrefixFrom(address, address.BitLen()-rapid.IntRange(0, 8).Draw(t, "host bits")).Masked()
})

func covers(prefixes []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

// fewest is the naive model: it halves each block until the parts are all in or all out.
func fewest(in func(netip.Addr) bool) (prefixes []netip.Prefix) {
	var halve func(corner string, start, hostBits int)
	halve = func(corner string, start, hostBits int) {
		inside := 0
		for offset := range 1 << hostBits {
			if in(addressIn(corner, byte(start+offset))) {
				inside++
			}
		}
		if first := addressIn(corner, byte(start)); inside == 1<<hostBits {
			prefixes = append(prefixes, netip.PrefixFrom(first, first.BitLen()-hostBits))
		} else if inside > 0 {
			halve(corner, start, hostBits-1)
			halve(corner, start+1<<(hostBits-1), hostBits-1)
		}
	}
	for _, corner := range corners {
		halve(corner, 0, 8)
	}
	return prefixes
}

func TestMergeGivesTheFewestCIDRs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		prefixes := rapid.SliceOfN(somePrefix, 0, 100).Draw(t, "prefixes")
		before := slices.Clone(prefixes)
		want := fewest(func(address netip.Addr) bool { return covers(prefixes, address) })
		if got := Merge(prefixes); !slices.Equal(got, want) || !slices.Equal(prefixes, before) {
			t.Fatalf("got %v, want %v and the input unchanged", got, want)
		}
	})
}

func TestSubtractTakesTheHolesAndKeepsLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := &List{Prefixes: rapid.SliceOfN(somePrefix, 0, 12).Draw(t, "prefixes")}
		for i := range list.Prefixes {
			list.Lines = append(list.Lines, uint32(i+1))
		}
		holes := rapid.SliceOfN(somePrefix, 0, 12).Draw(t, "holes")
		var want List
		for i, prefix := range list.Prefixes {
			for _, piece := range fewest(func(address netip.Addr) bool { return prefix.Contains(address) && !covers(holes, address) }) {
				want.Prefixes, want.Lines = append(want.Prefixes, piece), append(want.Lines, list.Lines[i])
			}
		}
		wantCut := slices.DeleteFunc(slices.Clone(holes), func(hole netip.Prefix) bool { return !slices.ContainsFunc(list.Prefixes, hole.Overlaps) })
		if rest, cut := Subtract(list, holes); describe(rest) != describe(&want) || !slices.Equal(cut, wantCut) {
			t.Fatalf("got %s cut by %v, want %s cut by %v", describe(rest), cut, describe(&want), wantCut)
		}
	})
}

func TestRangesOfAnyWidthGiveTheFewestCIDRs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		octets := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 0x80, 0xfe}), 16, 16)
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		first, _ := netip.AddrFromSlice(octets.Draw(t, "first")[:size])
		last, _ := netip.AddrFromSlice(octets.Draw(t, "last")[:size])
		if last.Less(first) {
			first, last = last, first
		}
		pieces, next := slices.Collect(span{first, last}.prefixes), first
		for _, piece := range pieces {
			end := spanOf(piece).last
			if piece.Masked().Addr() != next || !piece.Contains(end) || piece.Contains(end.Next()) {
				t.Fatalf("%v does not go on from %v to %v", piece, next, end)
			}
			next = end.Next()
		}
		if next != last.Next() || !slices.Equal(pieces, Merge(pieces)) {
			t.Fatalf("%v is not the fewest CIDRs up to %v", pieces, last)
		}
	})
}

func TestNarrowestIpsetEntryDecides(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := rapid.SliceOfNDistinct(somePrefix, 0, 40, rapid.ID).Draw(t, "entries")
		text, nomatch := "create a hash:net\n", map[netip.Prefix]bool{}
		for _, entry := range entries {
			flag := rapid.SampledFrom([]string{"", "nomatch"}).Draw(t, "flag")
			text, nomatch[entry] = text+fmt.Sprintln("add a", entry, flag), flag != ""
		}
		list, err := Parse(strings.NewReader(text), Options{})
		if err != nil {
			t.Fatal(err)
		}
		for address := range everyAddress {
			var narrowest netip.Prefix
			for _, entry := range entries {
				if entry.Contains(address) && entry.Bits() > narrowest.Bits() {
					narrowest = entry
				}
			}
			if want := narrowest.IsValid() && !nomatch[narrowest]; covers(list.Prefixes, address) != want {
				t.Fatalf("%v: want %v in %v", address, want, list.Prefixes)
			}
		}
	})
}

// layouts write a list in each format, with its fields in angle brackets.
var layouts = []struct{ head, row, tail string }{
	{"# list", "<cidr>", ""},
	{"", "<first> - <last> # note", ""},
	{"; list", "<cidr> ; SBL1", ""},
	{"", `{"cidr":"<cidr>","sblid":"SBL1"}`, `{"type":"metadata","records":<rows>}`},
	{"Start\tEnd\tNetblock", "<first>\t<last>\t<bits>\t7\tName, Inc.", ""},
	{"", "<cidr>\t7", ""},
	{`{"prefixes": [`, `{"ip_prefix": "<cidr>"}<comma>`, "]}"},
	{"create a hash:net", `add a <cidr> comment "x y"`, ""},
	{"table inet f {\nset a {\nelements = {", "<first>-<last> timeout 1h<comma>", "}\n}\n}"},
	{"", "deny <cidr>;", ""},
	{"Blocked, by day\nnote,ip", `"a, ""b""",<cidr>`, ",,"},
	{"Blocked;;\n;;\nnet;score;note", "<cidr>;1,5;x", ""},
	{"sep=|\nnote|net", `x|"<cidr>"`, ""},
	{"note\tnet", "\t<cidr>", ""},
	{"# statistics", "ripencc|NL|<family>|<first>|<value>|20100101|allocated", ""},
	{"start_ip,end_ip,country", `"<first>","<last>",NL`, ""},
	{"network;prefix length", "<first>;<bits>", ""},
	{"first\tnumber of addresses", "<first>\t<count>", ""},
	{"", "ALL: [<first>]/<bits>", ""},
	{`{"prefixes": [`, `{"ipv6Prefix": "<cidr>", "scope": "a"}<comma>`, "]}"},
	{`{"values": [{"properties": {"addressPrefixes": [`, `"<cidr>"<comma>`, "]}}]}"},
	{"[", `"<cidr>"<comma>`, "]"},
}

// spell fills in a row's fields.
func spell(row string, prefix netip.Prefix) string {
	first, last, width := prefix.Addr(), spanOf(prefix).last, prefix.Addr().BitLen()
	count, mask := fmt.Sprint(uint64(1)<<(width-prefix.Bits())), net.CIDRMask(prefix.Bits(), width)
	family, value := "ipv4", count
	if first.Is6() {
		family, value = "ipv6", fmt.Sprint(prefix.Bits())
	}
	wildcard := slices.Clone(mask)
	for i := range wildcard {
		wildcard[i] ^= 0xff
	}
	return strings.NewReplacer("<cidr>", prefix.String(), "<first>", first.String(), "<last>", last.String(),
		"<bits>", fmt.Sprint(prefix.Bits()), "<count>", count, "<family>", family, "<value>", value,
		"<mask>", net.IP(mask).String(), "<wildcard>", net.IP(wildcard).String(),
		"<from>", new(big.Int).SetBytes(first.AsSlice()).String(), "<to>", new(big.Int).SetBytes(last.AsSlice()).String()).Replace(row)
}

func TestARangeInAnySpellingIsReadWholeOrRefused(t *testing.T) {
	network := rapid.Custom(func(t *rapid.T) netip.Prefix {
		address := netip.AddrFrom4([4]byte{198, 18, rapid.Byte().Draw(t, "third"), rapid.Byte().Draw(t, "fourth")})
		return netip.PrefixFrom(address, rapid.IntRange(16, 30).Draw(t, "length")).Masked()
	})
	spellings := []string{"<last>", "<count>", "<bits>", "/<bits>", "<mask>", "<wildcard>", "<to>", "-,<last>", "<last>,<count>"}
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(network, 1, 6).Draw(t, "networks")
		before, after := rapid.SampledFrom([]string{"", "x,"}).Draw(t, "before"), rapid.SampledFrom([]string{"", ",NL"}).Draw(t, "after")
		between := rapid.SampledFrom([]string{",", ",NL,"}).Draw(t, "between")
		separator := rapid.SampledFrom([]string{",", ", ", ";", " ; ", "\t", "|", " ", "   ", ":"}).Draw(t, "separator")
		titled, named := rapid.Bool().Draw(t, "titled"), rapid.Bool().Draw(t, "named")
		for _, spelling := range spellings {
			row, text, options := before+"<first>"+between+spelling+after, "", Options{}
			if titled {
				text = "a,b,c,d,e,f"[:2*strings.Count(row, ",")+1] + "\n"
			}
			for _, prefix := range want {
				text += spell(row, prefix) + "\n"
			}
			if named {
				options.Column = fmt.Sprint(1 + len(before)/2)
			}
			text = strings.ReplaceAll(text, ",", separator)
			list, err := Parse(strings.NewReader(text), options)
			if err == nil && (len(list.Prefixes)+list.BadRows < len(want) || slices.ContainsFunc(list.Prefixes, netip.Prefix.IsSingleIP) ||
				list.BadRows == 0 && !slices.Equal(list.Prefixes, want)) {
				t.Fatalf("got %s %s with %+v from\n%s", list.Format, describe(list), options, text)
			}
		}
	})
}

func TestEveryFormatSavedInEveryWayGivesTheCleanList(t *testing.T) {
	encodings := []encoding.Encoding{unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)}
	rapid.Check(t, func(t *rapid.T) {
		want := List{Prefixes: rapid.SliceOfN(somePrefix, 1, 20).Draw(t, "prefixes")}
		gap := rapid.SampledFrom([]string{"\n", "  \n", "\n\n", "\n \t\n"}).Draw(t, "gap")
		lineEnd := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "line end")
		encoder := rapid.SampledFrom(encodings).Draw(t, "encoding").NewEncoder()
		ended, pack := rapid.Bool().Draw(t, "final newline"), rapid.Bool().Draw(t, "gzip")
		for _, layout := range layouts {
			text := layout.head + gap
			want.Lines = nil
			for i, prefix := range want.Prefixes {
				want.Lines = append(want.Lines, uint32(1+strings.Count(text, "\n")))
				text += strings.ReplaceAll(spell(layout.row, prefix), "<comma>", ","[:min(1, len(want.Prefixes)-1-i)]) + gap
			}
			if text += strings.ReplaceAll(layout.tail, "<rows>", fmt.Sprint(len(want.Prefixes))) + gap; !ended {
				text = strings.TrimRight(text, " \t\n")
			}
			file, _ := encoder.Bytes([]byte(strings.ReplaceAll(text, "\n", lineEnd)))
			if pack {
				file = packed(file)
			}
			list, err := Parse(bytes.NewReader(file), Options{})
			if err != nil {
				t.Fatalf("%v in\n%s", err, text)
			}
			if describe(list) != describe(&want) || list.Rows != len(want.Prefixes) {
				t.Fatalf("got %d rows, %s, from\n%s", list.Rows, describe(list), text)
			}
		}
	})
}
