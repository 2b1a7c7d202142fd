package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Position is a line of a configuration file.
type Position struct {
	File string
	Line int // from 1; 0 if no one line is meant
}

// String returns "FILE:LINE".
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Problem is an error or a warning about one line.
type Problem struct {
	Position Position
	Message  string
}

// String returns "FILE:LINE: message".
func (p Problem) String() string {
	return p.Position.String() + ": " + p.Message
}

// Errors is all that is wrong with a configuration, in the order of its lines.
// Every error of Load, Parse, Quick and ReadSecrets has this type.
type Errors []Problem

// Error returns one problem on each line.
func (e Errors) Error() string {
	lines := make([]string, len(e))
	for i, problem := range e {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

// inOrder sorts problems by position, and drops the repeats that come from
// using a faulty anchor more than once.
func inOrder(problems []Problem) []Problem {
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(
			cmp.Compare(a.Position.File, b.Position.File),
			cmp.Compare(a.Position.Line, b.Position.Line),
			cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(problems)
}
