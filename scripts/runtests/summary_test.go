package main

import (
	"strings"
	"testing"
)

func TestSummary(t *testing.T) {
	passing := []event{{Action: "output", Test: "TestGood", Output: "chatter\n"}, {Action: "pass", Test: "TestGood"}}
	skipping := []event{
		{Action: "output", Test: "TestKernel", Output: "    kernel_test.go:9: skipped: needs root\n"},
		{Action: "skip", Test: "TestKernel"},
	}
	failing := []event{{Action: "output", Test: "TestBad", Output: "got 1, want 2\n"}, {Action: "fail", Test: "TestBad"}}
	hanging := []event{{Action: "output", Test: "TestStuck", Output: "panic: test timed out\n"}}

	for _, test := range []struct {
		name          string
		events        []event
		end           string
		ci, succeeds  bool
		shows, totals string
	}{
		{"a skip is named", skipping, "pass", false, true, "Skipped (needs root):\n  loader TestKernel", "1 passed, 0 failed, 1 skipped"},
		{"a skip fails in CI", skipping, "pass", true, false, "needs root", "1 passed, 1 failed, 0 skipped"},
		{"a failure counts once", failing, "fail", false, false, "got 1, want 2", "1 passed, 1 failed, 0 skipped"},
		{"a crash fails", hanging, "fail", false, false, "test timed out", "1 passed, 1 failed, 0 skipped"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var out strings.Builder
			results := newSummary(&out, test.ci)
			ending := []event{{Action: "output", Output: "the package's line\n"}, {Action: test.end}}
			for _, events := range [][]event{{{Action: "start"}}, passing, test.events, ending} {
				for _, e := range events {
					e.Package = modulePath + "loader"
					results.record(e)
				}
			}
			if succeeded := results.summarize(); succeeded != test.succeeds {
				t.Errorf("succeeded is %v", succeeded)
			}
			text := out.String()
			if !strings.Contains(text, test.shows) || !strings.HasSuffix(text, "\n"+test.totals+"\n") || strings.Contains(text, "chatter") {
				t.Errorf("want %q, %q and nothing from the passing test in:\n%s", test.shows, test.totals, text)
			}
		})
	}
}
