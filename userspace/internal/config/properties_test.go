package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// checkAnyText holds for every input: a clean refusal, or data that can be sent.
func checkAnyText(t fataler, text string) {
	config, err := parseString(text)
	if err == nil {
		expect(t, "after gob", throughGob(t, config), config)
		return
	}
	for _, problem := range problemsOf(t, err) {
		if problem.Position.File != "c.yaml" || problem.Message == "" || strings.ContainsFunc(problem.Message, isUnprintable) {
			t.Fatalf("unclean problem %q", problem)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(fullExample(f))
	f.Add(streamsExample(f))
	f.Add(balancersExample)
	f.Add(withRoutesOn("rpc", "{sni: a, hub: b, rpc_methods: 1-2, proxy: 'tcp+tls://c:3'}"))
	f.Add("x-a: &a {workers: 1}\nengine:\n  <<: *a\n  user: |-\n    u\n? k\n: !t v\n---\n")
	f.Add(withRoutes("{redirect: '/{{{uri}', limit: 1/s}"))
	f.Add(withRoutes("include: '*/a'", "{host: a, path_regex: b, files: c, basic_auth: d, forward_auth: 'h2c://e/f?g', errors: h}") + "    tls: {acme: {}}\naccess_log: i")
	f.Fuzz(func(t *testing.T, text string) { checkAnyText(t, text) })
}

func TestDamagedFilesAreRefusedOrUsable(t *testing.T) {
	examples := []string{fullExample(t), streamsExample(t), balancersExample}
	rapid.Check(t, func(t *rapid.T) {
		clean := rapid.SampledFrom(examples).Draw(t, "example")
		start := rapid.IntRange(0, len(clean)).Draw(t, "start")
		end := rapid.IntRange(start, min(start+20, len(clean))).Draw(t, "end")
		checkAnyText(t, clean[:start]+rapid.StringMatching(`[-\[\]{}:,&*!|>"'#?% \t\na]{0,4}`).Draw(t, "damage")+clean[end:])
	})
}

func TestAnErrorKeepsItsLineAmongCommentsAndBlanks(t *testing.T) {
	clean := strings.Split(fullExample(t), "\n")
	rapid.Check(t, func(t *rapid.T) {
		lines := slices.Clone(clean)
		for range rapid.IntRange(0, 10).Draw(t, "fillers") {
			filler := rapid.SampledFrom([]string{"", "  ", "# a: b", "      # é"}).Draw(t, "filler")
			lines = slices.Insert(lines, rapid.IntRange(0, len(lines)).Draw(t, "at"), filler)
		}
		key := rapid.SampledFrom([]string{"client_ca:", "add_prefix:", "methods:", "servers:", "firewall:"}).Draw(t, "key")
		index := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, key) })
		lines[index] = strings.Replace(lines[index], key, "z"+key, 1)
		_, err := parseString(strings.Join(lines, rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line end")))
		expectProblems(t, problemsOf(t, err), fmt.Sprintf("%d: did you mean %q?", index+1, strings.TrimSuffix(key, ":")))
	})
}

func TestDurationsReadBackWhatGoPrints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		days := rapid.IntRange(0, 10_000).Draw(t, "days")
		rest := time.Duration(rapid.Int64Range(0, int64(1000*time.Hour)).Draw(t, "rest"))
		for text, want := range map[string]time.Duration{
			rest.String():                    rest,
			fmt.Sprintf("%dd", days):         time.Duration(days) * 24 * time.Hour,
			fmt.Sprintf("%dd%v", days, rest): time.Duration(days)*24*time.Hour + rest,
		} {
			got, err := ParseDuration(text)
			expect(t, text, fmt.Sprint(got, err), fmt.Sprint(want, nil))
		}
	})
	for _, text := range []string{"", "d", "5", "-1s", "1d-1h", "1h1d", "1 s", "106752d", "99999999999d", "none"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestEverySpellingOfAPrefixIsEqual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		addr := netip.AddrFrom4([4]byte(rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "address")))
		bits := rapid.IntRange(0, 32).Draw(t, "bits")
		for text, bits := range map[string]int{
			addr.String(): 32, "::ffff:" + addr.String(): 32,
			fmt.Sprintf("%v/%d", addr, bits): bits, fmt.Sprintf("::ffff:%v/%d", addr, bits+96): bits,
		} {
			got, err := ParsePrefix(text)
			expect(t, text, fmt.Sprint(got, err), fmt.Sprint(netip.PrefixFrom(addr, bits).Masked(), nil))
		}
	})
	for _, text := range []string{"", "fe80::1%eth0", "fe80::%1/64", "::ffff:192.0.2.1/24", "010.0.0.1", "192.0.2.1:80"} {
		if got, err := ParsePrefix(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestTemplatesReadBackTheirParts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want Template
		var text string
		for range rapid.IntRange(0, 5).Draw(t, "pairs") {
			literal := rapid.StringMatching(`[{}a-zé]{1,6}`).Draw(t, "literal")
			placeholder := Placeholder(rapid.IntRange(int(Client), int(AuthField)).Draw(t, "placeholder"))
			member := ""
			if placeholder >= Header {
				member = rapid.StringMatching(`[a-zA-Z._\[\]-]{1,6}`).Draw(t, "member")
			}
			want = append(want, Part{Text: literal}, Part{Placeholder: placeholder, Text: member})
			text += strings.ReplaceAll(literal, "{", "{{") + "{" + placeholderNames[placeholder] + member + "}"
		}
		got, err := dialect{}.parseLine(text)
		expect(t, "error", err, nil)
		expect(t, text, got, want)
	})
}
