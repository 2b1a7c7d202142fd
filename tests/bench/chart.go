package main

import (
	"bytes"
	"fmt"
	"html"
	"slices"
)

// The chart's layout, in pixels.
const (
	chartWidth = 760
	labelWidth = 190
	lineHeight = 20
	topMargin  = 56
	unitWidth  = 320 // for a ratio of 1
	widestBar  = 1.6 // as a ratio
)

// chart draws a bar for each row whose target is a ratio.
func chart(results []result) []byte {
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.ratioAtMost == 0 || r.skipped })
	x := func(ratio float64) float64 { return labelWidth + min(ratio, widestBar)*unitWidth }
	height := topMargin + lineHeight*len(results) + 10
	var svg bytes.Buffer
	draw := func(format string, arguments ...any) { fmt.Fprintf(&svg, format+"\n", arguments...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`, chartWidth, height)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	draw(`<text x="10" y="18">Cutwater over the best peer; less is better. Lines span the quartiles, ticks mark the targets, and orange missed its target.</text>`)
	draw(`<path d="M%.0f %dV%d" stroke="#999"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">the best peer</text>`, x(1), topMargin-8, height-6, topMargin-12)
	for i, r := range results {
		ratios, y, colour := ratiosToBest(r.series[0].figures, r.series[1:]), topMargin+i*lineHeight, "#e69f00"
		if ratios == nil {
			continue
		}
		if r.verdict() != "no" {
			colour = "#56b4e9"
		}
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-8, y+11, html.EscapeString(r.name))
		draw(`<rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/>`, labelWidth, y, x(median(ratios))-labelWidth, colour)
		draw(`<path d="M%.0f %dH%.0f M%.0f %dv18" stroke="black"/>`, x(quantile(ratios, 0.25)), y+7, x(quantile(ratios, 0.75)), x(r.ratioAtMost), y-2)
		draw(`<text x="%d" y="%d" text-anchor="end">%.2f</text>`, chartWidth-10, y+11, median(ratios))
	}
	draw(`</svg>`)
	return svg.Bytes()
}
