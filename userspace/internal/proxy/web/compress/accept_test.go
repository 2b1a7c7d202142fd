package compress

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTheBestLikedCodingIsChosen(t *testing.T) {
	for header, want := range map[string]string{
		"":                           "",
		"br, deflate":                "",
		"gzipped, notzstd":           "",
		"gzip":                       Gzip,
		"X-GZip":                     Gzip,
		"gzip, deflate, br, zstd":    Zstd,
		"zstd;q=0.5, gzip ; Q=0.501": Gzip,
		"*":                          Zstd,
		"zstd;q=0, *":                Gzip,
		"*, zstd;q=0.000":            Gzip,
		"*;q=0":                      "",
		"gzip;q=0.5, identity":       "",
		"gzip, identity":             Gzip,
		",, gzip;q=1.,":              Gzip,
		"gzip;q=1.001":               "",
		"gzip;q=0.0001":              "",
		"gzip;q=-1":                  "",
		"gzip;q=0.x":                 "",
		"gzip;level=1":               "",
		"z\u017ftd":                  "",
	} {
		if got := Choose([]byte(header)); got != want {
			t.Errorf("%q: got %q, want %q", header, got, want)
		}
	}
}

func TestWeightsSurviveAnySpelling(t *testing.T) {
	names := []string{Gzip, Zstd, "br", "identity", "*"}
	rapid.Check(t, func(t *rapid.T) {
		space := rapid.SampledFrom([]string{"", " ", "\t "})
		weights, entries := map[string]int{}, []string{}
		for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom(names), rapid.ID).Draw(t, "names") {
			weight := rapid.IntRange(0, fullWeight).Draw(t, "weight")
			weights[name] = weight
			entry := fmt.Sprintf("%[1]s%[2]s%[1]s;%[1]sq=%[3]g%[1]s", space.Draw(t, "space"), name, float64(weight)/fullWeight)
			if rapid.Bool().Draw(t, "upper") {
				entry = strings.ToUpper(entry)
			}
			entries = append(entries, entry)
		}
		header := []byte(strings.Join(entries, ","))
		for _, name := range names {
			want, listed := weights[name]
			if !listed {
				want = weights["*"]
			}
			if got := weigh(header, name); got != want || Accepts(header, name) != (want > 0) {
				t.Fatalf("%s in %q weighs %d, want %d", name, header, got, want)
			}
		}
	})
}

func FuzzAcceptEncoding(f *testing.F) {
	for _, seed := range []string{"gzip, zstd;q=0.5", "*;q=0", "identity;q=1.000,x-gzip", ";q=,."} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, header []byte) {
		if weight := weigh(header, Gzip); weight < 0 || weight > fullWeight {
			t.Fatalf("weight %d", weight)
		}
		coding, text := Choose(header), strings.ToLower(string(header))
		named := strings.Contains(text, coding) || strings.Contains(text, "*")
		if coding != "" && (!named || !Accepts(header, coding)) {
			t.Fatalf("chose %s, which is not accepted", coding)
		}
		if Choose(append([]byte("gzip;q=0,zstd;q=0,"), header...)) != "" {
			t.Fatal("chose a coding that was refused")
		}
	})
}
