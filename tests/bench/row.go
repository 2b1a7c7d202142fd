package main

import (
	"cmp"
	"os"
)

// row is one line of the table. In every row, less is better.
type row struct {
	name   string
	work   string // what is measured, and in which unit
	rounds int
	root   bool // whether it needs root

	// The target is a ratio to the best peer, or else a figure in the row's unit.
	ratioAtMost, atMost float64
	untargeted          bool
	withinSpread        bool // the ratio's lower quartile is held to the target, and not its median

	// prepare starts what stays up for the whole row. Cutwater comes first.
	prepare func(*lab) []contender
}

// contender runs one slice and returns its figure. What it starts in that lab ends with the slice.
type contender struct {
	name    string
	measure func(*lab) float64
}

// series holds a contender's figures, one for each round.
type series struct {
	name    string
	figures []float64
}

type result struct {
	row
	series          []series
	skipped, broken bool
}

// run gives each contender one slice in every round, so that all meet the
// machine's drift alike, and rotates who goes first.
func (r row) run(s settings) result {
	outcome := result{row: r, skipped: r.root && os.Geteuid() != 0}
	if outcome.skipped {
		return outcome
	}
	outcome.broken = !inLab(s, func(l *lab) {
		contenders := r.prepare(l)
		for _, c := range contenders {
			outcome.series = append(outcome.series, series{name: c.name})
		}
		for round := range cmp.Or(s.rounds, r.rounds) {
			for turn := range contenders {
				index := (round + turn) % len(contenders)
				own := &outcome.series[index]
				if !inLab(s, func(slice *lab) { own.figures = append(own.figures, contenders[index].measure(slice)) }) || l.Failed() {
					l.Fatalf("%s failed in round %d", own.name, round+1)
				}
			}
		}
	})
	return outcome
}
