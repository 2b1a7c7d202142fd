package format

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const awsDocument = `{
  "syncToken": "1",
  "prefixes": [
    {
      "ip_prefix": "198.18.0.0/24",
      "region": "north", "service": "AMAZON"
    },
    {"ip_prefix": "198.18.0.0/24", "region": "north", "service": "S3"},
    {"ip_prefix": "198.18.1.0/24", "region": "south", "service": "S3"}
  ],
  "ipv6_prefixes": [{"ipv6_prefix": "2001:db8::/32", "region": "north", "service": "EC2"}]
}`

const nftRuleset = `table inet filter {
	set bad {
		type ipv4_addr
		flags interval,timeout
		elements = { 198.18.0.1 comment "a, } b", 198.18.0.8-198.18.0.11 timeout 1h expires 5m,
			     198.18.1.0/24
			     counter packets 0 bytes 0 }
	}
	set pairs { type ipv4_addr . inet_service; elements = { 198.18.9.9 . 22 } }
	map marks {
		type ipv4_addr : mark
		elements = { 198.18.9.8 : 0x1 }
	}
	chain input {
		ip saddr { 198.18.9.7, 198.18.9.6 } accept
	}
}`

const spamhausRecords = `{"cidr":"198.18.0.0/24","sblid":"SBL1"}
{"cidr":"2001:db8::/32","sblid":"SBL2"}
`

// An acceptance gives want: each prefix with @ and its line, then ! and each bad line.
type acceptance struct {
	name, text   string
	options      Options
	format, want string
}

type refusal struct {
	name, text string
	options    Options
	want       string
}

var accepted = []acceptance{
	{"empty file", "", Options{}, "plain", ""},
	{"comments only", "; Last-Modified: today\n; 198.18.0.1\n# none", Options{}, "plain", ""},
	{"host bits and padding", "# x\n198.18.0.9/24 # y\n198.018.001.010\n240.0.0.0/6", Options{}, "plain", "198.18.0.0/24@2 198.18.1.10/32@3 240.0.0.0/6@4"},
	{"ranges", "198.18.0.5-198.18.0.8\n2001:db8::2 - 2001:db8::4\n255.255.255.254-255.255.255.255", Options{}, "plain",
		"198.18.0.5/32@1 198.18.0.6/31@1 198.18.0.8/32@1 2001:db8::2/127@2 2001:db8::4/128@2 255.255.255.254/31@3"},
	{"mapped addresses", "::ffff:198.18.0.1\n::ffff:198.18.1.0/120\n::ffff:198.18.2.0-198.18.2.1\n::/80", Options{}, "plain", "198.18.0.1/32@1 198.18.1.0/24@2 198.18.2.0/31@3 ::/80@4"},
	{"everything", "0.0.0.0/0\n::/0\n::ffff:0:0/96\n0.0.0.0-255.255.255.255\n198.18.0.1/0\n198.18.0.1", Options{}, "plain", "198.18.0.1/32@6 !1 !2 !3 !4 !5"},
	{"bad rows", "oops\n198.18.0\n198.18.0.1/33\n198.18.0.1/\n198.18.0.9-198.18.0.1\n198.18.0.1-2001:db8::1\nfe80::1%eth0\n198.18.0.1 198.18.0.2\n198.18.0.1", Options{}, "plain",
		"198.18.0.1/32@9 !1 !2 !3 !4 !5 !6 !7 !8"},
	{"stray row of another format", "198.18.0.1\ndeny 198.18.0.2;\n198.18.0.3", Options{}, "plain", "198.18.0.1/32@1 198.18.0.3/32@3 !2"},
	{"one titled column", "\"IP Address\"\n\"198.18.0.1\"\n\"\"\n\ufeff198.18.0.2\u00a0", Options{}, "plain", "198.18.0.1/32@2 198.18.0.2/32@4"},
	{"spamhaus", "; DROP\n198.18.0.0/24 ; SBL1\n;198.18.1.0/24 ; SBL2", Options{}, "spamhaus", "198.18.0.0/24@2"},
	{"spamhaus json", spamhausRecords + "{\"cidr\":\n" + `{"type":"metadata","records":3}`, Options{}, "spamhaus-json", "198.18.0.0/24@1 2001:db8::/32@2 !3"},
	{"dshield", "# top\nStart\tEnd\tNetblock\tAttacks\n198.018.000.000\t198.018.000.255\t24\t9\tA, Inc; #1\tUS", Options{}, "dshield", "198.18.0.0/24@3"},
	{"ipsum", "# IP\tnumber of lists\n198.18.0.1\t24", Options{}, "ipsum", "198.18.0.1/32@2"},
	{"aws", awsDocument, Options{}, "aws", "198.18.0.0/24@5 198.18.0.0/24@8 198.18.1.0/24@9 2001:db8::/32@11"},
	{"aws filtered", awsDocument, Options{Services: []string{"s3", "EC2"}, Regions: []string{"north"}}, "aws", "198.18.0.0/24@8 2001:db8::/32@11"},
	{"aws bad rows", "{\"prefixes\":[7,\n{\"ip_prefix\":\"x\"},\n{\"ip_prefix\":\"198.18.0.1\"}]}", Options{}, "aws", "198.18.0.1/32@3 !1 !2"},
	{"ipset", "create a hash:net family inet\nadd a 198.18.0.0/24 timeout 0 comment \"x nomatch y\"\nflush a", Options{}, "ipset", "198.18.0.0/24@2 !3"},
	{"ipset narrowest entry decides", "add a 198.18.0.128/25 nomatch\nadd a 198.18.0.0/24\nadd a 198.18.0.200", Options{}, "ipset", "198.18.0.0/25@2 198.18.0.200/32@3"},
	{"ipset netmask", "create p hash:ip,port\nadd p 198.18.9.9,tcp:22\ncreate a hash:ip netmask 24\nadd a 198.18.0.7", Options{Set: "a"}, "ipset", "198.18.0.0/24@4"},
	{"nft", nftRuleset, Options{Set: "bad"}, "nft", "198.18.0.1/32@5 198.18.0.8/30@5 198.18.1.0/24@6"},
	{"nft elements alone", "elements = {\n198.18.0.1,\n198.18.0.2 timeout 1h\n198.18.0.3,\nx }", Options{}, "nft", "198.18.0.1/32@2 !3 !5"},
	{"nft script", "add element inet f a { 198.18.0.1 }\ndefine b = { 198.18.0.2 }", Options{Set: "a"}, "nft", "198.18.0.1/32@1"},
	{"nft empty set", "table ip f {\nset a {\ntype ipv4_addr\n}\n}", Options{}, "nft", ""},
	{"nginx", "deny 198.18.0.0/24;  # note\nallow 198.18.1.1;\ndeny 198.18.2.1; deny 2001:db8::1;\ndeny 198.18.3.1", Options{}, "nginx", "198.18.0.0/24@1 198.18.2.1/32@3 2001:db8::1/128@3 !2 !4"},
	{"csv banner", "Exported by,198.18.9.9\n\nseen,host,note\n2026-01-01,198.18.0.1,\"a, b\"\n,,\n2026-01-02,,c", Options{}, "csv", "198.18.0.1/32@4 !6"},
	{"csv empty", "", Options{Column: "ip"}, "csv", ""},
	{"csv bad first row", "id,host\n1,nobody\n2,198.18.0.1", Options{}, "csv", "198.18.0.1/32@3 !2"},
	{"csv separator line", "sep=;\nip;note\n198.18.0.1;a,b", Options{}, "csv", "198.18.0.1/32@3"},
	{"csv empty first column", ";ip;note\n;198.18.0.1;a", Options{}, "csv", "198.18.0.1/32@2"},
	{"csv title in a comment", "# list\n# \"from\",\"to\"\n\"198.18.0.1\",\"198.18.0.2\"\n# END", Options{Column: "To"}, "csv", "198.18.0.2/32@3"},
	{"csv column by number", "198.18.0.1\t198.18.0.2", Options{Column: "2"}, "csv", "198.18.0.2/32@1"},
	{"csv cell of several lines", "ip,note\n198.18.0.1,\"see\n198.18.9.9,\"\"x\"\"\"\n198.18.0.2,b", Options{}, "csv", "198.18.0.1/32@2 198.18.0.2/32@4"},
	{"csv stray quote", "ip,note\n198.18.0.1,\"a\n198.18.0.2,b\n198.18.0.3,\"c\"", Options{}, "csv", "198.18.0.1/32@2 198.18.0.2/32@3 198.18.0.3/32@4"},
	{"csv odd address among notes", "198.18.0.1,a\n198.18.0.2,198.18.9.9\n198.18.0.3,c", Options{}, "csv", "198.18.0.1/32@1 198.18.0.2/32@2 198.18.0.3/32@3"},
}

var refused = []refusal{
	{"no good row", "Too many requests from 198.18.0.1\n198.18.0.1 is blocked", Options{}, "no row holds a usable address (line 1:"},
	{"html", "\n<!DOCTYPE html>\n<pre>\n198.18.0.1\n</pre>", Options{}, "HTML or XML page"},
	{"xml", "<Error><Ip>\n198.18.0.1\n</Ip></Error>", Options{}, "HTML or XML page"},
	{"page after a warning", "Warning: x\n<html>\n198.18.0.1,a\n</html>", Options{}, "HTML or XML page"},
	{"page after a list", strings.Repeat("198.18.0.1\n", 2*sampleRows) + "<html>", Options{}, "HTML or XML page"},
	{"json error", "{\"error\": \"denied\",\n\"ip\": \"198.18.0.1\"}", Options{}, "JSON document, perhaps an error"},
	{"json syntax", "{\n\"prefixes\": [\n{]}", Options{}, "not valid from line 3"},
	{"two documents", awsDocument + awsDocument, Options{}, "JSON document"},
	{"zip", "PK\x03\x04\x14\x00\x00\x00\n198.18.0.1\n", Options{}, "not text"},
	{"spamhaus count", spamhausRecords + `{"type":"metadata","records":3}`, Options{}, "counts 3 records, and it has 2"},
	{"spamhaus asn", `{"asn":64496,"asname":"X"}` + "\n" + `{"type":"metadata","records":1}`, Options{}, "(ASNs), which has no addresses"},
	{"aws misspelt service", awsDocument, Options{Services: []string{"S3", "S4"}}, `no row has the service "S4"`},
	{"ipset several", "create a hash:ip,port\ncreate b hash:net", Options{}, `several sets ("a", "b")`},
	{"ipset unknown", "create a hash:net", Options{Set: "b"}, `no set "b", only "a"`},
	{"ipset ports", "create a hash:ip,port\nadd a 198.18.0.1,tcp:22", Options{}, `of type "hash:ip,port"`},
	{"nft several", nftRuleset, Options{}, `several sets ("bad", "pairs")`},
	{"nft ports", nftRuleset, Options{Set: "pairs"}, `of type "ipv4_addr . inet_service"`},
	{"nginx deny all", "deny 198.18.0.1;\ndeny all;", Options{}, `line 2: "deny all"`},
	{"csv several", "from,to\n198.18.0.1,198.18.0.2", Options{}, `several columns hold addresses ("from", "to")`},
	{"csv several untitled", "198.18.0.1;198.18.0.2", Options{}, `several columns hold addresses ("1", "2")`},
	{"csv a column for each family", "v4,v6\n198.18.0.1,\n198.18.0.2,\n,2001:db8::1", Options{}, "several columns"},
	{"log is no dshield list", "198.18.0.1\t198.19.0.2\t22", Options{}, "several columns"},
	{"csv unknown column", "a,b\n198.18.0.1,x", Options{Column: "c"}, `no column "c", only "a", "b"`},
	{"csv wrong column", "a,b\n198.18.0.1,x", Options{Column: "b"}, "no row holds a usable address"},
	{"set of a plain list", "198.18.0.1", Options{Set: "a"}, "has no sets"},
	{"column of a document", awsDocument, Options{Column: "a"}, "has no columns"},
	{"region of a plain list", "198.18.0.1", Options{Regions: []string{"a"}}, "no services or regions"},
}

func describe(list *List) string {
	var words []string
	for i, prefix := range list.Prefixes {
		words = append(words, fmt.Sprintf("%s@%d", prefix, list.Lines[i]))
	}
	for _, problem := range list.Problems {
		words = append(words, fmt.Sprint("!", problem.Line))
	}
	return strings.Join(words, " ")
}

func packed(content []byte) []byte {
	var file bytes.Buffer
	packer := gzip.NewWriter(&file)
	_, _ = packer.Write(content)
	packer.Close()
	return file.Bytes()
}

func expectRefusal(t *testing.T, r io.Reader, options Options, want string) {
	t.Helper()
	if _, err := Parse(r, options); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestListsGiveTheirPrefixesAndLines(t *testing.T) {
	for _, test := range slices.Concat(accepted, acceptedLayouts) {
		t.Run(test.name, func(t *testing.T) {
			for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
				list, err := Parse(iotest.OneByteReader(strings.NewReader(strings.ReplaceAll(test.text, "\n", lineEnd))), test.options)
				if err != nil {
					t.Fatal(err)
				}
				if got := describe(list); got != test.want || list.Format != test.format {
					t.Fatalf("with %q: got %s %q, want %s %q", lineEnd, list.Format, got, test.format, test.want)
				}
			}
		})
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, test := range slices.Concat(refused, refusedLayouts) {
		t.Run(test.name, func(t *testing.T) { expectRefusal(t, strings.NewReader(test.text), test.options, test.want) })
	}
}

func TestTruncationIsNoticedWhereverItFalls(t *testing.T) {
	for name, test := range map[string]struct {
		file    string
		options Options
		from    int // less does not show the format
	}{
		"gzip":     {string(packed([]byte("198.18.0.1\n198.18.0.2\n"))), Options{}, 2},
		"aws":      {awsDocument, Options{}, 1},
		"spamhaus": {spamhausRecords + `{"type":"metadata","records":2}`, Options{}, 1},
		"azure":    {azureDocument, Options{}, 1},
		"nft":      {nftRuleset, Options{Set: "bad"}, len("table inet filter {")},
	} {
		for size := test.from; size < len(test.file); size++ {
			if _, err := Parse(strings.NewReader(test.file[:size]), test.options); !errors.Is(err, errCutShort) {
				t.Errorf("%s cut to %d bytes: %v", name, size, err)
			}
		}
	}
}

func TestFailedReadRefusesTheList(t *testing.T) {
	for _, rows := range []int{0, 1, bufferBytes} {
		expectRefusal(t, io.MultiReader(strings.NewReader(strings.Repeat("198.18.0.1\n", rows)), iotest.ErrReader(errors.New("disk on fire"))), Options{}, "disk on fire")
	}
	damaged := packed([]byte("198.18.0.1\n"))
	damaged[len(damaged)-5]++
	expectRefusal(t, bytes.NewReader(damaged), Options{}, "damaged")
}

func TestLinesAreCountedAcrossBuffers(t *testing.T) {
	const rows = bufferBytes // of an odd length, so that a CR ends some buffer
	list, err := Parse(strings.NewReader(strings.Repeat("198.18.0.10\r\n", rows)), Options{})
	if err != nil || list.Rows != rows || list.Lines[rows-1] != rows {
		t.Fatalf("lines are miscounted, or: %v", err)
	}
}

func TestProblemsAreFewShortAndPrintable(t *testing.T) {
	list, err := Parse(strings.NewReader("198.18.0.1\n"+strings.Repeat("\x1b[2J\u202e"+strings.Repeat("x", 500)+"\n", 150)), Options{})
	if err != nil {
		t.Fatal(err)
	}
	if list.Rows != 151 || list.BadRows != 150 || len(list.Problems) != maxProblems {
		t.Errorf("%d rows, %d bad, %d problems", list.Rows, list.BadRows, len(list.Problems))
	}
	if message := list.Problems[0].Message; len(message) > 150 || strings.ContainsAny(message, "\x1b\u202e") {
		t.Errorf("the message is %q", message)
	}
}

func TestBombsAreRefused(t *testing.T) {
	for _, test := range []struct{ start, filler, want string }{
		{"", "\x00", "not text"},
		{"198.18.0.1\n", "1", "line 2 is over 1 MiB"},
		{`{"a":"`, "x", "over 1 MiB"},
		{`{"a":`, "[", "nests over"},
		{"set a {\n", "{\n", "braces nest"},
	} {
		member := packed(bytes.Repeat([]byte(test.filler), (1<<20)/len(test.filler)))
		expectRefusal(t, bytes.NewReader(slices.Concat(packed([]byte(test.start)), bytes.Repeat(member, 300))), Options{}, test.want)
	}
}

func TestReadingStopsAtTheSizeLimit(t *testing.T) {
	expectRefusal(t, &bounded{source: strings.NewReader("198.18.0.1"), count: MaxBytes - 1}, Options{}, "over 256 MiB")
}

func TestGoodAndBadRowsCountTowardsTheLimit(t *testing.T) {
	for _, row := range []string{"198.18.0.1", "oops"} {
		p := parser{list: List{Rows: MaxEntries - 1}}
		if last, extra := p.entry(1, row), p.entry(2, row); last != nil || !errors.Is(extra, errTooMany) {
			t.Errorf("%s as the last row: %v; as one more: %v", row, last, extra)
		}
	}
}

func TestBlankLinesCountTowardsTheLimit(t *testing.T) {
	lines := newLines(strings.NewReader("\n\n198.18.0.1"))
	lines.number = maxLines - 1
	if _, ok := lines.take(); ok || lines.err == nil {
		t.Error("a line past the limit was read")
	}
}

func TestPlainRowsAllocateNothing(t *testing.T) {
	const rows = 100_000
	text := strings.Repeat("198.18.0.0/24\n2001:db8::1\n", rows/2)
	if allocations := testing.AllocsPerRun(1, func() { _, _ = Parse(strings.NewReader(text), Options{}) }); allocations > rows/10 {
		t.Errorf("%.0f allocations for %d rows", allocations, rows)
	}
}

func FuzzParse(f *testing.F) {
	add := func(text string, o Options) {
		f.Add([]byte(text), o.Format, o.Set, o.Column, strings.Join(o.Countries, " "), strings.Join(o.Services, " "))
	}
	for _, test := range slices.Concat(accepted, acceptedLayouts) {
		add(test.text, test.options)
	}
	for _, test := range slices.Concat(refused, refusedLayouts) {
		add(test.text, test.options)
	}
	f.Fuzz(func(t *testing.T, file []byte, format, set, column, countries, services string) {
		options := Options{Format: format, Set: set, Column: column, Countries: strings.Fields(countries), Services: strings.Fields(services)}
		list, err := Parse(bytes.NewReader(file), options)
		if err != nil {
			if strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' }) {
				t.Fatalf("the error is not printable: %q", err)
			}
			return
		}
		if len(list.Lines) != len(list.Prefixes) || !slices.IsSorted(list.Lines) || slices.Contains(list.Lines, 0) {
			t.Fatalf("lines %v for %v", list.Lines, list.Prefixes)
		}
		for _, prefix := range list.Prefixes {
			if prefix.Bits() < 1 || prefix != prefix.Masked() {
				t.Fatalf("got %v", prefix)
			}
		}
	})
}

func TestAListCutWithinItsLastLengthIsRefused(t *testing.T) {
	for last, refused := range map[string]bool{
		"198.19.0.0/2": true, "198.19.0.1/3": true, "2001:db8::/4": true, "2001:db8::1/12": true,
		"224.0.0.0/3": false, "8000::/1": false, "198.19.0.9/24": false, "198.19.0.0/2\n198.18.1.1": false,
	} {
		for _, start := range []string{"198.18.0.0/24\n", "note,network\na,198.18.0.0/24\nb,"} {
			_, err := Parse(strings.NewReader(start+last), Options{})
			if errors.Is(err, errCutShort) != refused || err != nil && !refused {
				t.Errorf("%q: %v", start+last, err)
			}
		}
	}
}
