package userspace

import (
	"errors"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/balancer"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/feeds"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/shadow"
)

// CheckResult is the verdict on a configuration file.
type CheckResult struct {
	File     string    `json:"file"`
	Valid    bool      `json:"valid"`
	Errors   []Finding `json:"errors"`
	Warnings []Finding `json:"warnings"`
}

// Finding is an error or a warning about one line, or with Line 0 about a whole file.
type Finding struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// String returns "FILE:LINE: message".
func (f Finding) String() string {
	return config.Problem{Position: config.Position{File: f.File, Line: f.Line}, Message: f.Message}.String()
}

// Check validates a configuration file and the certificates and feed files that it
// names, and changes nothing. If as is not empty, relative paths start as if the file
// stood there. An invalid file gives both a result and a ConfigError.
func Check(file, as string) (CheckResult, error) {
	var warnings []config.Problem
	loaded, err := config.Load(file, config.Options{As: as})
	if err == nil {
		warnings, err = checkNamedFiles(loaded)
	}
	problems, _ := errors.AsType[config.Errors](err)
	return CheckResult{File: file, Valid: err == nil, Errors: findings(problems), Warnings: findings(warnings)}, err
}

// Schema returns a JSON Schema that every valid configuration file fits, included ones too.
func Schema() ([]byte, error) { return config.Schema() }

// checkNamedFiles returns all of a configuration's warnings, and what is wrong with the files that it names.
func checkNamedFiles(loaded *config.Config) ([]config.Problem, error) {
	_, err := loaded.ReadSecrets()
	problems, _ := errors.AsType[config.Errors](err)
	badRows, badFeeds := feeds.Check(loaded.Firewall.Feeds)
	warnings := slices.Concat(loaded.Warnings, balancer.Check(loaded.Balancers), shadow.Balancers(loaded), badRows)
	problems = slices.Concat(loaded.Mended, badFeeds, problems)
	if len(problems) > 0 {
		return warnings, problems
	}
	return warnings, nil
}

func findings(problems []config.Problem) []Finding {
	list := make([]Finding, len(problems))
	for i, problem := range problems {
		list[i] = Finding{problem.Position.File, problem.Position.Line, problem.Message}
	}
	return list
}
