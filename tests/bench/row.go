package main

import (
	"cmp"
	"os"
	"slices"
)

// row is one line of the table. In every row, less is better.
type row struct {
	name    string
	work    string // what is measured, and in which unit
	rounds  int
	root    bool // whether it needs root
	scales  bool // whether it runs with several workers too
	costly  bool // whether it takes too long to repeat for further builds of the peers
	library bool // whether Cutwater's side is compiled into the benchmark, and so has no baseline

	// The target is a ratio to the best peer, or else a figure in the row's unit.
	ratioAtMost, atMost float64
	untargeted          bool
	noisy               bool // the median's confidence interval is held to the target, so there may be a tie

	// prepare starts what stays up for the whole row. Cutwater comes first.
	prepare func(*lab) []contender
}

func (r row) over(rounds int) row {
	r.rounds = rounds
	return r
}

// contender runs one slice and returns its figure. What it starts in that lab ends with the slice.
type contender struct {
	name    string
	measure func(*lab) float64
}

// notCounted ends the name of a peer that does less work than Cutwater. The ratio leaves it out.
const notCounted = ", not counted)"

// series holds a contender's figures, one for each round.
type series struct {
	name    string
	figures []float64
}

type result struct {
	row
	series          []series
	baseline        []float64
	skipped, broken bool
}

// An entrant is a contender in a running row.
type entrant struct {
	series
	measure  func(*lab) float64
	settings settings
}

func (r row) run(s settings) result {
	outcome := result{row: r, skipped: r.root && os.Geteuid() != 0}
	if outcome.skipped {
		return outcome
	}
	if r.costly {
		s.builds = nil
	}
	outcome.broken = !inLab(s, func(l *lab) {
		entrants := r.enter(l)
		var baseline []*entrant
		if s.baseline != "" && !r.library {
			other := s
			other.binary, other.noPeers, other.profile = s.baseline, true, ""
			baseline = r.enter(l.with(other))
			baseline[0].name = "the baseline"
		}
		rounds := cmp.Or(s.rounds, r.rounds)
		heat := (rounds + 3) / 4
		alternate(l, slices.Concat(entrants, baseline), heat)
		entrants = bestBuilds(l, entrants)
		alternate(l, slices.Concat(entrants, baseline), rounds-heat)
		for _, e := range entrants {
			outcome.series = append(outcome.series, e.series)
		}
		if baseline != nil {
			outcome.baseline = baseline[0].figures
		}
	})
	return outcome
}

func (r row) enter(l *lab) (entrants []*entrant) {
	for _, c := range entered(l, r.prepare(l)) {
		entrants = append(entrants, &entrant{series{name: c.name}, c.measure, l.settings})
	}
	return entrants
}

// alternate gives each entrant one slice in every round, so that all meet the
// machine's drift alike, and rotates who goes first.
func alternate(l *lab, entrants []*entrant, rounds int) {
	for round := range rounds {
		for turn := range entrants {
			e := entrants[(round+turn)%len(entrants)]
			if !inLab(e.settings, func(slice *lab) { e.figures = append(e.figures, e.measure(slice)) }) || l.Failed() {
				l.Fatalf("%s failed in round %d", e.name, len(e.figures)+1)
			}
		}
	}
}

// bestBuilds keeps one build of each peer, which keeps the run short however many there are.
func bestBuilds(t logger, entrants []*entrant) (kept []*entrant) {
	for _, e := range entrants {
		place := slices.IndexFunc(kept, func(rival *entrant) bool { return sameButForBuild(e.name, rival.name) })
		if place < 0 {
			kept = append(kept, e)
			continue
		}
		winner, loser := kept[place], e
		if ratios := ratiosToBest(e.figures, []series{winner.series}); ratios != nil && median(ratios) < 1 {
			winner, loser = loser, winner
		}
		kept[place] = winner
		t.Logf("%s %s gives way to %s %s", loser.name, describe(loser.figures), winner.name, describe(winner.figures))
	}
	return kept
}

type logger interface {
	Logf(format string, arguments ...any)
}
