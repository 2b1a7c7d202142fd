// Package escape makes anyone's text safe to show on a terminal.
package escape

import (
	"strconv"
	"strings"
	"unicode"
)

// Text spells out, as Go escapes, the characters that a terminal would obey or hide.
func Text(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return safe.String()
}
