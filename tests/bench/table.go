package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

func printTable(out io.Writer, results []result) {
	columns := []string{"Row", "Work", "Cutwater", "Peers", "Ratio to the best peer", "Target", "Met"}
	if slices.ContainsFunc(results, func(r result) bool { return r.baseline != nil }) {
		columns = append(columns, "Baseline", "Ratio to the baseline")
	}
	fmt.Fprintf(out, "| %s |\n%s|\n", strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
	for _, r := range results {
		ours, peers, ratio, met := r.cells()
		cells := []string{r.name, r.work, ours, peers, ratio, r.target(), met}
		if r.baseline != nil {
			cells = append(cells, describe(r.baseline), r.describeRatios(ratiosToBest(r.series[0].figures, []series{{"", r.baseline}})))
		}
		fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
	}
	fmt.Fprintln(out, "\nEach figure is the median of its slices, with the quartiles in brackets. Less is better.")
}

func (r row) target() string {
	if r.untargeted {
		return "none"
	}
	if r.ratioAtMost > 0 {
		return fmt.Sprintf("ratio ≤ %.3g", r.ratioAtMost)
	}
	return fmt.Sprintf("≤ %g", r.atMost)
}

func (r result) cells() (ours, peers, ratio, met string) {
	switch {
	case r.skipped:
		return "needs root", "", "", ""
	case r.broken:
		return "failed", "", "", "no"
	}
	own, others := r.series[0].figures, r.series[1:]
	var named []string
	for _, peer := range others {
		named = append(named, peer.name+" "+describe(peer.figures))
	}
	ratios := ratiosToBest(own, others)
	return describe(own), strings.Join(named, ", "), r.describeRatios(ratios), r.verdict()
}

// verdict says whether the target is met. It is empty if there is no target, or no peer for it.
func (r result) verdict() string {
	own := r.series[0].figures
	ratios := ratiosToBest(own, r.series[1:])
	var low, high float64
	switch {
	case r.untargeted, r.ratioAtMost > 0 && ratios == nil:
		return ""
	case r.ratioAtMost == 0:
		low, high = median(own), median(own)
	case r.noisy:
		low, high = confidence(ratios)
	default:
		low, high = median(ratios), median(ratios)
	}
	switch target := cmp.Or(r.ratioAtMost, r.atMost); {
	case high <= target:
		return "yes"
	case low > target:
		return "no"
	}
	return "tie"
}

func (r row) describeRatios(ratios []float64) string {
	if !r.noisy || ratios == nil {
		return describe(ratios)
	}
	low, high := confidence(ratios)
	return fmt.Sprintf("%.2f (95%%: %.2f–%.2f)", median(ratios), low, high)
}

// confidence is the median's 95% confidence interval. The number of figures
// that lie below the true median is binomial, whatever their distribution.
func confidence(figures []float64) (low, high float64) {
	reach := min(1.96*0.5/math.Sqrt(float64(len(figures))), 0.5)
	return quantile(figures, 0.5-reach), quantile(figures, 0.5+reach)
}

// ratiosToBest divides round by round, which cancels drift, by the peer with the
// lowest median. It returns nil if there is no peer, or nothing to divide by.
func ratiosToBest(own []float64, peers []series) (ratios []float64) {
	peers = slices.DeleteFunc(slices.Clone(peers), func(s series) bool { return strings.HasSuffix(s.name, notCounted) })
	if len(peers) == 0 {
		return nil
	}
	best := slices.MinFunc(peers, func(a, b series) int { return cmp.Compare(median(a.figures), median(b.figures)) })
	if slices.Min(best.figures) <= 0 {
		return nil
	}
	for round, figure := range own {
		ratios = append(ratios, figure/best.figures[round])
	}
	return ratios
}

// describe gives three digits or more, and the quartiles where there are several figures.
func describe(figures []float64) string {
	if len(figures) == 0 {
		return ""
	}
	decimals := 3
	for size := math.Abs(median(figures)); size >= 1 && decimals > 0; size /= 10 {
		decimals--
	}
	if len(figures) == 1 {
		return fmt.Sprintf("%.*f", decimals, figures[0])
	}
	return fmt.Sprintf("%.*f (%.*f–%.*f)", decimals, median(figures), decimals, quantile(figures, 0.25), decimals, quantile(figures, 0.75))
}

func median(figures []float64) float64 { return quantile(figures, 0.5) }

// quantile interpolates between the two nearest figures.
func quantile(figures []float64, share float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	position := share * float64(len(sorted)-1)
	below := int(position)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (position-float64(below))*(sorted[above]-sorted[below])
}
