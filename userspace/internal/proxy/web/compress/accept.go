// Package compress decides whether a reply is compressed and with what, and encodes its body.
package compress

import (
	"bytes"
	"strings"
)

// The content codings that an Encoder writes.
const (
	Gzip = "gzip"
	Zstd = "zstd"
)

// fullWeight is q=1. Weights count thousandths, the finest that RFC 9110, section 12.4.2, allows.
const fullWeight = 1000

// maxAcceptField is several times what names every registered coding. A longer value accepts none,
// so that padding costs no time.
const maxAcceptField = 512

// Accepts reports whether the value of Accept-Encoding allows a coding, which is in lower case.
func Accepts(header []byte, coding string) bool { return weigh(header, coding) > 0 }

// Choose returns the coding that the value of Accept-Encoding likes best, or "" for none.
// Zstd wins a tie, and either wins one with identity.
func Choose(header []byte) string {
	coding, weight := Zstd, weigh(header, Zstd)
	if other := weigh(header, Gzip); other > weight {
		coding, weight = Gzip, other
	}
	if weight <= 0 || weight < weigh(header, "identity") {
		return ""
	}
	return coding
}

// weigh returns the weight of the coding's first entry, or else that of "*", or else 0.
func weigh(header []byte, coding string) int {
	if len(header) > maxAcceptField {
		return 0
	}
	others := 0
	for entry := range bytes.SplitSeq(header, []byte(",")) {
		name, parameter, _ := bytes.Cut(entry, []byte(";"))
		switch name = trim(name); {
		case isWord(name, coding), coding == Gzip && isWord(name, "x-gzip"):
			return parseWeight(trim(parameter))
		case string(name) == "*":
			others = parseWeight(trim(parameter))
		}
	}
	return others
}

// parseWeight takes what it cannot read for a refusal, since a plain reply is always safe.
func parseWeight(parameter []byte) int {
	if len(parameter) == 0 {
		return fullWeight
	}
	name, number, _ := bytes.Cut(parameter, []byte("="))
	whole, fraction, _ := bytes.Cut(number, []byte("."))
	if !isWord(name, "q") || string(whole) != "0" && string(whole) != "1" || len(fraction) > 3 {
		return 0
	}
	weight, place := int(whole[0]-'0')*fullWeight, fullWeight
	for _, digit := range fraction {
		if digit < '0' || digit > '9' {
			return 0
		}
		place /= 10
		weight += int(digit-'0') * place
	}
	if weight > fullWeight {
		return 0
	}
	return weight
}

func trim(text []byte) []byte { return bytes.Trim(text, " \t") }

// isWord compares in any case. Equal lengths keep letters beyond ASCII from folding into word.
func isWord(text []byte, word string) bool {
	return len(text) == len(word) && strings.EqualFold(string(text), word)
}
