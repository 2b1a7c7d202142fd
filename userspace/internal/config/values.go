package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/cutwater/cutwater/userspace/internal/config/schema"
)

func parseText(text string) (string, error) { return text, nil }

// parseName reads a name that logs, metrics and the CLI will show.
func parseName(text string) (string, error) {
	const maxLength = 128
	if strings.TrimSpace(text) == "" || len(text) > maxLength || strings.ContainsFunc(text, isUnprintable) {
		return "", fmt.Errorf("%s is not a name; use 1 to %d bytes of printable text", quote(text), maxLength)
	}
	return text, nil
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) }

var (
	onWords  = []string{"true", "yes", "on"}
	offWords = []string{"false", "no", "off"}
)

func switches() []schema.Scalar {
	return []schema.Scalar{schema.Boolean(true, onWords), schema.Boolean(false, offWords)}
}

func parseBool(text string) (bool, error) {
	switch word := strings.ToLower(text); {
	case slices.Contains(onWords, word):
		return true, nil
	case slices.Contains(offWords, word):
		return false, nil
	}
	return false, expecting(fmt.Errorf("%s is neither true nor false", quote(text)), switches()...)
}

func oneOf(choices ...string) parser[string] {
	return func(text string) (string, error) {
		if !slices.Contains(choices, text) {
			return "", expecting(fmt.Errorf("unknown value %s; %s", quote(text), suggest(text, choices)), schema.Enum(choices...))
		}
		return text, nil
	}
}

func between(least, most int) parser[int] {
	return func(text string) (int, error) {
		number, err := strconv.Atoi(text)
		if err != nil || number < least || number > most {
			return 0, expecting(fmt.Errorf("%s is not a whole number from %d to %d", quote(text), least, most), schema.Integer(least, most))
		}
		return number, nil
	}
}

// rangeWithin reads one number or "first-last".
func rangeWithin(least, most int) parser[Range] {
	return func(text string) (Range, error) {
		firstText, lastText, isRange := strings.Cut(text, "-")
		if !isRange {
			lastText = firstText
		}
		first, firstErr := between(least, most)(strings.TrimSpace(firstText))
		last, lastErr := between(first, most)(strings.TrimSpace(lastText))
		if firstErr != nil || lastErr != nil {
			return Range{}, fmt.Errorf("%s is not a number or a rising range within %d-%d", quote(text), least, most)
		}
		return Range{first, last}, nil
	}
}

// orNone reads "none" as zero, and refuses a written zero: other products take
// that for "no limit" or for "nothing at all".
func orNone[T comparable](from parser[T]) parser[T] {
	return func(text string) (T, error) {
		var zero T
		if text == "none" {
			return zero, nil
		}
		value, err := from(text)
		if err == nil && value == zero {
			err = fmt.Errorf(`%s is ambiguous; write "none" or a value above zero`, quote(text))
		}
		return value, err
	}
}

var (
	parseTimeout = orNone(ParseDuration)

	durationPattern = regexp.MustCompile(`^(?:(\d+(?:\.\d+)?)d)?(\d.*)?$`)
	sizePattern     = regexp.MustCompile(`^\d+(\.\d+)? ?[KMGTkmgt][Ii]?[Bb]$|^\d+ ?[Bb]?$`)
)

// ParseDuration reads a duration such as 50us, 30s, 1h30m or 7d. A day is 24
// hours. It refuses negative ones.
func ParseDuration(text string) (time.Duration, error) {
	bad := func() error {
		return expecting(fmt.Errorf("%s is not a duration; write a number and a unit, as in 30s, 10m, 1h30m or 7d", quote(text)),
			schema.Matching(`^([0-9.]+(ns|us|µs|μs|ms|s|m|h|d))+$`))
	}
	parts := durationPattern.FindStringSubmatch(text)
	if parts == nil || text == "" {
		return 0, bad()
	}
	daysAsHours, daysErr := time.ParseDuration("0" + parts[1] + "h")
	rest, restErr := time.ParseDuration("0" + parts[2])
	if daysErr != nil || restErr != nil {
		return 0, bad()
	}
	if daysAsHours > (math.MaxInt64-rest)/24 {
		return 0, fmt.Errorf("%s is too long; the limit is 292 years", quote(text))
	}
	return 24*daysAsHours + rest, nil
}

// parseSize refuses "10m" and "1,5MB", which mean different sizes to different people.
func parseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || !sizePattern.MatchString(text) || size > math.MaxInt64 {
		return 0, expecting(fmt.Errorf("%s is not a size; write bytes, or a number and a unit, as in 64KiB, 10MB or 1.5GiB", quote(text)),
			schema.Quantity(sizePattern.String()))
	}
	return int64(size), nil
}

func parseFilePath(text string) (string, error) {
	if text == "" || strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("takes the path of a file")
	}
	return text, nil
}

// decodeFile reads the name of a file. n may be nil.
func decodeFile(n *node) File {
	path, ok := parse(n, parseFilePath)
	if !ok {
		return File{}
	}
	return File{n.position, n.absolute(path)}
}
