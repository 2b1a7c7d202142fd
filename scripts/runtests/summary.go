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

// summary counts tests and subtests as they end.
type summary struct {
	out         io.Writer
	forbidSkips bool

	output  map[string]map[string][]string // of what still runs, by package and test
	broken  map[string]bool                // packages with a failed test
	passed  int
	failed  []string
	skipped map[string][]string // names, by reason
}

func newSummary(out io.Writer, forbidSkips bool) *summary {
	return &summary{
		out: out, forbidSkips: forbidSkips,
		output: map[string]map[string][]string{}, broken: map[string]bool{}, skipped: map[string][]string{},
	}
}

func (s *summary) read(events io.Reader) error {
	for decoder := json.NewDecoder(events); ; {
		var e event
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s.record(e)
	}
}

func (s *summary) record(e event) {
	switch e.Action {
	case "build-output":
		fmt.Fprint(s.out, e.Output)
	case "start":
		s.output[e.Package] = map[string][]string{}
	case "output":
		if !strings.HasPrefix(e.Output, "=== ") {
			s.output[e.Package][e.Test] = append(s.output[e.Package][e.Test], e.Output)
		}
	case "pass", "fail", "skip":
		if e.Test == "" {
			s.endPackage(e)
		} else {
			s.endTest(e)
		}
	}
}

func (s *summary) endTest(e event) {
	name := strings.TrimPrefix(e.Package, modulePath) + " " + e.Test
	output := strings.Join(s.output[e.Package][e.Test], "")
	delete(s.output[e.Package], e.Test)
	switch {
	case e.Action == "pass":
		s.passed++
	case e.Action == "skip" && !s.forbidSkips:
		reason := skipReason(output)
		s.skipped[reason] = append(s.skipped[reason], name)
	default:
		if e.Action == "skip" {
			name += " (CI=true forbids skipping)"
		}
		fmt.Fprint(s.out, output)
		s.failed = append(s.failed, name)
		s.broken[e.Package] = true
	}
}

func (s *summary) endPackage(e event) {
	output := s.output[e.Package]
	delete(s.output, e.Package)
	switch e.Action {
	case "pass":
		lines := output[""]
		fmt.Fprint(s.out, lines[len(lines)-1])
	case "fail":
		// After a crash or a time-out, the cause is with a test that never ended.
		for _, test := range slices.Backward(slices.Sorted(maps.Keys(output))) {
			fmt.Fprint(s.out, strings.Join(output[test], ""))
		}
		if !s.broken[e.Package] {
			s.failed = append(s.failed, strings.TrimPrefix(e.Package, modulePath))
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
func (s *summary) summarize() bool {
	skipped := 0
	for _, reason := range slices.Sorted(maps.Keys(s.skipped)) {
		s.list("Skipped ("+reason+")", s.skipped[reason])
		skipped += len(s.skipped[reason])
	}
	if len(s.failed) > 0 {
		s.list("Failed", s.failed)
	}
	fmt.Fprintf(s.out, "\n%d passed, %d failed, %d skipped\n", s.passed, len(s.failed), skipped)
	return s.passed > 0 && len(s.failed) == 0
}

func (s *summary) list(heading string, names []string) {
	slices.Sort(names)
	fmt.Fprintf(s.out, "\n%s:\n  %s\n", heading, strings.Join(names, "\n  "))
}
