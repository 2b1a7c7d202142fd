package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/cmd/cutwater/internal/escape"
)

// show prints one value: as JSON if the command has --json set, or else as describe words it.
func show[T any](c *cli.Context, value T, describe func(*page, T)) error {
	var output bytes.Buffer
	if c.Bool("json") {
		encoded, err := json.MarshalIndent(value, "", "  ")
		if err != nil {
			return err
		}
		output.WriteString(printableJSON(encoded) + "\n")
	} else {
		text := page{tabwriter.NewWriter(&output, 0, 0, 2, ' ', 0)}
		describe(&text, value)
		text.columns.Flush()
	}
	_, err := output.WriteTo(c.App.Writer)
	return err
}

// warn prints a remark that is not part of the command's answer.
func warn(c *cli.Context, remark string) {
	fmt.Fprintln(c.App.ErrWriter, "warning:", escape.Text(remark))
}

// page is text for a terminal. Whatever is put on it is made printable.
type page struct{ columns *tabwriter.Writer }

// row adds cells that line up with those of the rows next to it.
func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if count, ok := cell.(uint64); ok {
			cell = humanize.Comma(int64(count))
		}
		texts[i] = escape.Text(fmt.Sprint(cell))
	}
	fmt.Fprintln(p.columns, strings.Join(texts, "\t"))
}

// line adds a line outside the columns.
func (p *page) line(format string, arguments ...any) { p.row(fmt.Sprintf(format, arguments...)) }

// table starts new columns under a heading.
func (p *page) table(headings ...any) {
	p.row()
	p.row(headings...)
}

// printableJSON escapes the controls that JSON allows raw, such as DEL and CSI.
func printableJSON(encoded []byte) string {
	var safe strings.Builder
	for _, r := range string(encoded) {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}

// expiry words the end of a ban.
func expiry(expires *time.Time) string {
	if expires == nil {
		return "never"
	}
	const day = 24 * time.Hour
	left := max(time.Until(*expires).Round(time.Second), 0)
	if left >= day {
		return expires.Local().Format(time.RFC3339)
	}
	return "in " + left.String()
}
