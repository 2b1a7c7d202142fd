package web

// A judge is one limit or one guard.
type judge struct {
	limit string
	guard guard
}

// A verdict is kept so that a request which meets several routes is charged and asked once by each judge.
type verdict struct {
	judge
	passed bool
}

// judgeOnce returns what ask says, which answers the request if it refuses.
func (x *exchange) judgeOnce(j judge, ask func() bool) bool {
	for i := range x.verdicts {
		if earlier := &x.verdicts[i]; earlier.judge == j {
			if !earlier.passed { // Only the page for its refusal can have led here.
				x.failPlainly(x.detour.cause, x.detour.reason)
			}
			return earlier.passed
		}
	}
	place := len(x.verdicts)
	x.verdicts = append(x.verdicts, verdict{judge: j})
	passed := ask()
	x.verdicts[place].passed = passed
	return passed
}
