package top

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"
)

// readingAt has this count in every counter, and these words wherever text can be.
func readingAt(t rapid.TB, second, engine int, count uint64, words string) reading {
	quoted, _ := json.Marshal(words)
	document := strings.NewReplacer("WORDS", string(quoted), "COUNT", fmt.Sprint(count), "ENGINE", fmt.Sprint(engine)).Replace(`{
		"status": {"ready": true, "engine": {"pid": ENGINE, "driver": WORDS}, "interfaces": [{"name": WORDS}], "warnings": [{"code": WORDS}]},
		"stats": {"packets": {"received": COUNT}, "drops": {WORDS: COUNT}, "http": {"requests": COUNT}, "connections": {},
			"maps": [{"name": WORDS}, {"name": "bans", "entries": COUNT, "capacity": 10}]},
		"upstreams": [{"name": WORDS, "servers": [{"server": WORDS}]}],
		"over_limit": [{"source": "2001:db8:1234:5678::/64", "limit": WORDS, "reason": WORDS}],
		"bans": {"count": 9, "recent": [{"prefix": "198.18.0.0/24", "reason": WORDS, "origin": WORDS}]}}`)
	r := reading{at: time.Unix(int64(second), 0)}
	if err := json.Unmarshal([]byte(document), &r.Overview); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestRatesHaveGapsWhereCountersRestartOrCannotBeRead(t *testing.T) {
	var h history
	for _, r := range []reading{
		readingAt(t, 1, 7, 100, ""),
		readingAt(t, 3, 7, 120, ""),
		readingAt(t, 4, 7, 5, ""),  // all restart
		readingAt(t, 5, 8, 50, ""), // another engine, whose counter has overtaken the last
		{err: errors.New("gone")},
		readingAt(t, 60, 8, 900, ""),
		readingAt(t, 61, 8, 900, ""),
	} {
		h.add(r)
	}
	if want := (series{unknown, 10, unknown, 45, unknown, unknown, 0}); !slices.Equal(h.packets, want) {
		t.Errorf("packets: got %v, want %v", h.packets, want)
	}
	if want := (series{unknown, 10, unknown, unknown, unknown, unknown, 0}); !slices.Equal(h.requests, want) {
		t.Errorf("requests: got %v, want %v", h.requests, want)
	}
}

func TestAnyScreenFitsItsTerminalAndHoldsOnlyText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.String().Draw(t, "words") + "\x1b]0;title\a\u009b\n\u202e日本"
		width, height := rapid.IntRange(1, 200).Draw(t, "width"), rapid.IntRange(1, 80).Draw(t, "height")
		var h history
		for second := range rapid.IntRange(0, 3).Draw(t, "readings") {
			h.add(readingAt(t, second+1, 7, rapid.Uint64().Draw(t, "count"), words))
		}
		if rapid.IntRange(0, 4).Draw(t, "fails") == 4 {
			h.add(reading{err: errors.New(words)})
		}
		lines := strings.Split(h.draw(width, height, "q quits"), "\n")
		if len(lines) != height {
			t.Fatalf("%d lines", len(lines))
		}
		for _, line := range lines {
			unstyled := styles.ReplaceAllString(line, "")
			if ansi.StringWidth(line) > width || strings.ContainsFunc(unstyled, func(r rune) bool { return !unicode.IsGraphic(r) }) {
				t.Fatalf("the line %q", line)
			}
		}
	})
}

var styles = regexp.MustCompile(`\x1b\[\d*m`)

func TestLongNamesGiveWayToTheSource(t *testing.T) {
	var h history
	h.add(readingAt(t, 1, 7, 1, strings.Repeat("long ", 50)))
	if screen := h.draw(standardWidth, standardHeight, ""); !strings.Contains(screen, "2001:db8:1234:5678::/64") {
		t.Errorf("no source in\n%s", screen)
	}
}

func TestSparklineTellsUnknownFromZeroFromLittle(t *testing.T) {
	rates := series{5000, unknown, 0, 1, 500, 1000}
	if lines, peak := sparkline(rates, 5, 1); lines[0] != " ▁▂▅█" || peak != 1000 {
		t.Errorf("got %q and %v", lines, peak)
	}
	if lines, _ := sparkline(rates, 5, 2); !slices.Equal(lines, []string{"   ▁█", " ▁▂██"}) {
		t.Errorf("got %q", lines)
	}
}

func TestShortNumbersRoundIntoTheNextUnit(t *testing.T) {
	for number, want := range map[float64]string{0: "0", 999: "999", 999.6: "1.0k", 12_340: "12.3k", 99_960: "100k", 999_600: "1.0M", 1 << 64: "18.4E"} {
		if got := short(number); got != want {
			t.Errorf("%v is %q, want %q", number, got, want)
		}
	}
}
