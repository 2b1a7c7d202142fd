package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// Range is the numbers from First to Last, both included.
type Range struct {
	First, Last int
}

func (r Range) size() int { return r.Last - r.First + 1 }

func (r Range) overlaps(other Range) bool { return r.First <= other.Last && other.First <= r.Last }

// without takes sorted ranges that do not overlap.
func (r Range) without(holes []Range) (rest []Range) {
	for _, hole := range holes {
		if !r.overlaps(hole) {
			continue
		}
		if r.First < hole.First {
			rest = append(rest, Range{r.First, hole.First - 1})
		}
		if r.First = hole.Last + 1; r.First > r.Last {
			return rest
		}
	}
	return append(rest, r)
}

func mergeRanges(ranges []Range) (merged []Range) {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	for _, next := range ranges {
		if last := len(merged) - 1; last >= 0 && next.First <= merged[last].Last+1 {
			merged[last].Last = max(merged[last].Last, next.Last)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// Contains reports whether the number is in the range.
func (r Range) Contains(number int) bool { return r.First <= number && number <= r.Last }

// String spells the range as the file does.
func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(r.First)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// within reports whether r lies inside one of the merged ranges.
func (r Range) within(merged []Range) bool {
	i, _ := slices.BinarySearchFunc(merged, r.Last, func(outer Range, last int) int { return cmp.Compare(outer.Last, last) })
	return i < len(merged) && merged[i].Contains(r.First)
}
