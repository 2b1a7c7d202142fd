package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const modulePath = "github.com/cutwater/cutwater/"

// event is one line of go test -json. Test is empty for a package's own events.
type event struct{ Action, Package, Test, Output string }

// tally counts tests and subtests as they end.
type tally struct {
	out         io.Writer
	forbidSkips bool

	output  map[string]map[string][]string // of what still runs, by package and test
	broken  map[string]bool                // packages with a failed test
	passed  int
	failed  []string
	skipped map[string][]string // names, by reason
}

func newTally(out io.Writer, forbidSkips bool) *tally {
	return &tally{
		out: out, forbidSkips: forbidSkips,
		output: map[string]map[string][]string{}, broken: map[string]bool{}, skipped: map[string][]string{},
	}
}

func (t *tally) read(events io.Reader) error {
	for decoder := json.NewDecoder(events); ; {
		var e event
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		t.record(e)
	}
}

func (t *tally) record(e event) {
	switch e.Action {
	case "build-output":
		fmt.Fprint(t.out, e.Output)
	case "start":
		t.output[e.Package] = map[string][]string{}
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") {
			t.output[e.Package][e.Test] = append(t.output[e.Package][e.Test], e.Output)
		}
	case "pass", "fail", "skip":
		if e.Test == "" {
			t.endPackage(e)
		} else {
			t.endTest(e)
		}
	}
}

func (t *tally) endTest(e event) {
	name := strings.TrimPrefix(e.Package, modulePath) + " " + e.Test
	output := strings.Join(t.output[e.Package][e.Test], "")
	delete(t.output[e.Package], e.Test)
	switch {
	case e.Action == "pass":
		t.passed++
	case e.Action == "skip" && !t.forbidSkips:
		reason := skipReason(output)
		t.skipped[reason] = append(t.skipped[reason], name)
	default:
		if e.Action == "skip" {
			name += " (CI=true forbids skipping)"
		}
		fmt.Fprint(t.out, output)
		t.failed = append(t.failed, name)
		t.broken[e.Package] = true
	}
}

func (t *tally) endPackage(e event) {
	output := t.output[e.Package]
	delete(t.output, e.Package)
	switch e.Action {
	case "pass":
		lines := output[""]
		fmt.Fprint(t.out, lines[len(lines)-1])
	case "fail":
		// After a crash or a time-out, the cause is with a test that never ended.
		for _, test := range slices.Backward(slices.Sorted(maps.Keys(output))) {
			fmt.Fprint(t.out, strings.Join(output[test], ""))
		}
		if !t.broken[e.Package] {
			t.failed = append(t.failed, strings.TrimPrefix(e.Package, modulePath))
		}
	}
}

var logLine = regexp.MustCompile(`(?m)^\s+\S+\.go:\d+: (?:skipped: )?(.+)$`)

// skipReason is the last thing that a skipped test logged.
func skipReason(output string) string {
	lines := logLine.FindAllStringSubmatch(output, -1)
	if len(lines) == 0 {
		return "no reason given"
	}
	return lines[len(lines)-1][1]
}

// summarize prints the summary and reports whether the run succeeded.
func (t *tally) summarize() bool {
	skipped := 0
	for _, reason := range slices.Sorted(maps.Keys(t.skipped)) {
		t.list("Skipped ("+reason+")", t.skipped[reason])
		skipped += len(t.skipped[reason])
	}
	if len(t.failed) > 0 {
		t.list("Failed", t.failed)
	}
	fmt.Fprintf(t.out, "\n%d passed, %d failed, %d skipped\n", t.passed, len(t.failed), skipped)
	return t.passed > 0 && len(t.failed) == 0
}

func (t *tally) list(heading string, names []string) {
	slices.Sort(names)
	fmt.Fprintf(t.out, "\n%s:\n  %s\n", heading, strings.Join(names, "\n  "))
}
