package nginx

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	timePattern = regexp.MustCompile(`^ *(\d{1,9})(ms|[smhdwMy]|)`)
	timeUnits   = map[string]time.Duration{
		"ms": time.Millisecond, "": time.Second, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": day, "w": 7 * day, "M": 30 * day, "y": 365 * day,
	}
	sizePattern = regexp.MustCompile(`^(\d{1,12})([kKmMgG]?)$`)
)

// parseTime reads a time such as 90 or "1h 30m", of up to 100 years.
func parseTime(text string) (total time.Duration, ok bool) {
	const longest = 100 * 365 * day
	for rest := text; rest != ""; {
		found := timePattern.FindStringSubmatch(rest)
		if found == nil {
			return 0, false
		}
		count, _ := strconv.Atoi(found[1])
		unit := timeUnits[found[2]]
		if time.Duration(count) > (longest-total)/unit {
			return 0, false
		}
		total, rest = total+time.Duration(count)*unit, rest[len(found[0]):]
	}
	return total, text != ""
}

func spellTime(d time.Duration) string {
	switch {
	case d == 0:
		return "none"
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0 && d > time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d%time.Second == 0:
		return fmt.Sprintf("%ds", d/time.Second)
	}
	return fmt.Sprintf("%dms", d/time.Millisecond)
}

// timeOf returns the time that a directive sets in the block.
func (t *translator) timeOf(b *block, name string, otherwise time.Duration) time.Duration {
	d := b.one(name)
	if d == nil {
		return otherwise
	}
	set, ok := parseTime(d.Args[0])
	if !ok {
		t.report(d, "%.80q is not a time, so the default applies", d.Args[0])
		return otherwise
	}
	return set
}

func parseSize(text string) (int64, bool) {
	found := sizePattern.FindStringSubmatch(text)
	if found == nil {
		return 0, false
	}
	count, _ := strconv.ParseInt(found[1], 10, 64)
	shift := map[string]int{"k": 10, "m": 20, "g": 30}[strings.ToLower(found[2])]
	return count << shift, count < 1<<(62-shift)
}

func spellSize(size int64) any {
	if size == 0 {
		return "none"
	}
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if shift := 30 - 10*i; size%(1<<shift) == 0 {
			return fmt.Sprint(size>>shift, unit)
		}
	}
	return size
}
