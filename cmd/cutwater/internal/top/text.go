package top

import (
	"fmt"
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/cutwater/cutwater/cmd/cutwater/internal/escape"
)

// The colours are the terminal's own, so they suit any background without asking for it.
var (
	plain  = lipgloss.NewStyle()
	strong = plain.Bold(true)
	faint  = plain.Faint(true)
	good   = plain.Foreground(lipgloss.Green)
	wary   = plain.Foreground(lipgloss.Yellow)
	bad    = plain.Foreground(lipgloss.Red)
	calm   = plain.Foreground(lipgloss.Cyan)
)

// A cell is one line of text that is safe for a terminal. All text reaches the screen through text.
type cell struct {
	content string
	style   lipgloss.Style
	right   bool // aligned to the right
	whole   bool // of no use if cut short, so other columns give way
}

func text(style lipgloss.Style, content string) cell {
	return cell{content: escape.Text(content), style: style}
}

func figure(style lipgloss.Style, content string) cell {
	c := text(style, content)
	c.right, c.whole = true, true
	return c
}

func (c cell) width() int { return lipgloss.Width(c.content) }

func (c cell) String() string { return c.style.Render(c.content) }

// fit cuts or pads the cell to a width.
func (c cell) fit(width int) string {
	c.content = ansi.Truncate(c.content, max(width, 0), "…")
	padding := spaces(width - c.width())
	if c.right {
		return padding + c.String()
	}
	return c.String() + padding
}

func spaces(count int) string { return strings.Repeat(" ", max(count, 0)) }

// fitLine cuts or pads text that has its styles already.
func fitLine(line string, width int) string {
	line = ansi.Truncate(line, width, "…")
	return line + spaces(width-lipgloss.Width(line))
}

// columns lays rows of equal length out in a width. The widest text gives way first, and the column
// numbered slack takes what is left over.
func columns(rows [][]cell, width, slack int) (lines []string) {
	const gap = 2
	if len(rows) == 0 {
		return nil
	}
	widths, spare := make([]int, len(rows[0])), width+gap
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], min(row[i].width(), width))
		}
		spare -= widths[i] + gap
	}
	for ; spare < 0; spare++ {
		widest := slack
		for i, c := range rows[0] {
			if !c.whole && widths[i] > widths[widest] {
				widest = i
			}
		}
		widths[widest] = max(widths[widest]-1, 1)
	}
	widths[slack] += spare
	for _, row := range rows {
		fitted := make([]string, len(row))
		for i, c := range row {
			fitted[i] = c.fit(widths[i])
		}
		lines = append(lines, strings.Join(fitted, spaces(gap)))
	}
	return lines
}

// short words a number in at most five characters, such as 12.3k.
func short(number float64) string {
	if number < 999.5 {
		return fmt.Sprintf("%.0f", number)
	}
	const units = "kMGTPE"
	unit := 0
	for number /= 1000; number >= 999.5 && unit < len(units)-1; number /= 1000 {
		unit++
	}
	if number < 99.95 {
		return fmt.Sprintf("%.1f%c", number, units[unit])
	}
	return fmt.Sprintf("%.0f%c", number, units[unit])
}

func perSecond(rate float64) string {
	if rate == unknown {
		return "-"
	}
	return short(rate) + "/s"
}

// sparkline draws the end of a series, newest at the right, scaled to its peak. Zero is the lowest
// bar, anything more is higher, and an unknown rate is a gap.
func sparkline(s series, width, height int) (lines []string, peak float64) {
	bars := []rune(" ▁▂▃▄▅▆▇█")
	eighths := len(bars) - 1
	s = s.tail(width)
	peak = slices.Max(append(series{unknown}, s...))
	for row := height - 1; row >= 0; row-- {
		line := []rune(spaces(width - len(s)))
		for _, rate := range s {
			level := 0
			if rate == 0 {
				level = 1
			} else if rate > 0 {
				level = 2 + int(rate/peak*float64(height*eighths-2)+0.5)
			}
			line = append(line, bars[min(max(level-row*eighths, 0), eighths)])
		}
		lines = append(lines, string(line))
	}
	return lines, peak
}
