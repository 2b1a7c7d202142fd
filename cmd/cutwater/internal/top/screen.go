package top

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize/english"
)

const (
	// twoColumns is the least width at which panels stand side by side.
	twoColumns = 72
	// rowsForEachChartLine is the terminal's height that earns the sparklines another line.
	rowsForEachChartLine = 18
	maxChartHeight       = 4
)

// draw returns a screen of at most this size. What does not fit is left out from the bottom.
func (h *history) draw(width, height int, keys string) string {
	if width < 1 || height < 1 {
		return ""
	}
	lines := []string{h.header(width)}
	lines = append(lines, h.charts(width, min(max(height/rowsForEachChartLine, 1), maxChartHeight))...)
	if h.failure != nil { // and no panels, whose figures would be stale
		lines = append(lines, "")
		for line := range strings.SplitSeq(ansi.Wrap(text(plain, h.failure.Error()).content, width, ""), "\n") {
			lines = append(lines, text(bad, line).String())
		}
	} else if !h.last.at.IsZero() {
		lines = append(lines, h.panels(width, height-len(lines)-1)...)
	}
	if len(lines) < height {
		lines = append(lines, make([]string, height-len(lines)-1)...)
		lines = append(lines, h.footer(width, keys))
	}
	lines = lines[:height]
	for i, line := range lines {
		lines[i] = strings.TrimRight(fitLine(line, width), " ")
	}
	return strings.Join(lines, "\n")
}

func (h *history) header(width int) string {
	status := h.last.Status
	state, facts := text(good, "ready"), []string{}
	switch {
	case h.failure != nil || h.last.at.IsZero():
		return text(strong, "cutwater").String() + "  " + text(wary, "waiting for the daemon").String()
	case status.Engine.PID == 0:
		state = text(bad, "no engine")
	case !status.Ready:
		state = text(wary, "not ready")
	}
	for _, nic := range status.Interfaces {
		facts = append(facts, nic.Name+" "+nic.Mode)
	}
	if h.last.hasEngine() && status.Engine.PID != 0 {
		facts = append(facts, english.Plural(status.Engine.Workers, "worker", "")+" on "+status.Engine.Driver,
			short(float64(h.last.Stats.Connections.Open))+" open")
	}
	row := []cell{figure(strong, "cutwater"), state, text(plain, strings.Join(facts, " · ")), figure(faint, h.last.at.Format(time.TimeOnly))}
	return columns([][]cell{row}, width, 2)[0]
}

func (h *history) footer(width int, keys string) string {
	notice := ""
	if warnings := h.last.Status.Warnings; len(warnings) > 0 && h.failure == nil {
		var codes []string
		for _, warning := range warnings {
			codes = append(codes, warning.Code)
		}
		notice = fmt.Sprintf("%s in `cutwater status`: %s", english.Plural(len(codes), "warning", ""), strings.Join(slices.Compact(codes), ", "))
	}
	return columns([][]cell{{text(wary, notice), figure(faint, keys)}}, width, 0)[0]
}

func (h *history) charts(width, height int) []string {
	const nameWidth, rateWidth, peakWidth = 11, 8, 11
	lines := []string{rule("Traffic", "", width)}
	for _, chart := range []struct {
		name  string
		rates series
		style lipgloss.Style
	}{{"packets", h.packets, calm}, {"dropped", h.dropped, bad}, {"connections", h.connections, calm}, {"requests", h.requests, good}} {
		bars, peak := sparkline(chart.rates, max(width-nameWidth-rateWidth-peakWidth-1, 0), height)
		for _, upper := range bars[:height-1] {
			lines = append(lines, spaces(nameWidth+rateWidth+1)+text(chart.style, upper).String())
		}
		line := text(plain, chart.name).fit(nameWidth) + figure(strong, perSecond(chart.rates.latest())).fit(rateWidth)
		if bars[0] != "" && peak != unknown {
			line += " " + text(chart.style, bars[height-1]).String() + text(faint, " peak").String() + figure(faint, short(peak)).fit(peakWidth-len(" peak"))
		}
		lines = append(lines, line)
	}
	return lines
}

// panels shares a height out equally, so that nothing moves when a panel's contents change.
func (h *history) panels(width, height int) (lines []string) {
	bands := [][]panel{{h.overLimit(), h.dropReasons()}, {h.upstreams(), h.maps()}, {h.bans(), h.budget()}}
	if width < twoColumns {
		bands = slices.Collect(slices.Chunk(slices.Concat(bands...), 1))
	}
	const titleAndRow, gap = 2, 2
	bands = bands[:min(len(bands), max(height, 0)/titleAndRow)]
	for i, band := range bands {
		share := (height - len(lines)) / (len(bands) - i)
		if len(band) == 1 {
			lines = append(lines, band[0].draw(width, share)...)
			continue
		}
		left := width * 58 / 100
		right := band[1].draw(width-left-gap, share)
		for row, line := range band[0].draw(left, share) {
			lines = append(lines, fitLine(line, left)+spaces(gap)+right[row])
		}
	}
	return lines
}

// A panel is a table under a title.
type panel struct {
	title, summary string
	rows           [][]cell
	slack          int    // the column that takes spare width
	unlisted       int    // rows that exist beyond these
	empty          string // stands for no rows
}

// draw returns exactly height lines, of which there must be two.
func (p panel) draw(width, height int) []string {
	shown, total := min(len(p.rows), height-1), len(p.rows)+p.unlisted
	if shown < total && shown == height-1 && shown > 1 {
		shown-- // for the line that counts the rest
	}
	lines := append([]string{rule(p.title, p.summary, width)}, columns(p.rows[:shown], width, p.slack)...)
	if total == 0 {
		lines = append(lines, text(faint, p.empty).String())
	} else if shown < total {
		lines = append(lines, text(faint, "… "+short(float64(total-shown))+" more").String())
	}
	return append(lines, make([]string, height)...)[:height]
}

func rule(title, summary string, width int) string {
	heading := text(faint, "─ ").String() + text(strong, title).String() + " "
	if summary != "" {
		heading += text(plain, summary).String() + " "
	}
	return heading + text(faint, strings.Repeat("─", max(width-lipgloss.Width(heading), 0))).String()
}
