// Runtests runs the tests of several modules and prints one summary: the output
// of what failed, what was skipped and why, and the totals.
//
//	go run ./scripts/runtests [-race] [-tags TAGS] [-run REGEXP] [-timeout 15m] MODULE_DIRECTORY...
//
// With no module, it summarizes the events of test2json on its standard input.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
)

func main() {
	race := flag.Bool("race", false, "turn on the race detector")
	tags := flag.String("tags", "", "build tags")
	pattern := flag.String("run", "", "run only the tests that match")
	timeout := flag.String("timeout", "15m", "time limit for each package")
	flag.Parse()

	results := newSummary(os.Stdout, os.Getenv("CI") == "true")
	if flag.NArg() == 0 {
		if err := results.read(os.Stdin); err != nil {
			results.failed = append(results.failed, fmt.Sprintf("read the events: %v", err))
		}
	}
	for _, module := range flag.Args() {
		command := exec.Command("go", "-C", module, "test", "-json", "-count=1",
			fmt.Sprint("-race=", *race), "-tags="+*tags, "-run="+*pattern, "-timeout="+*timeout, "./...")
		before := len(results.failed)
		if err := run(command, results); err != nil && len(results.failed) == before {
			results.failed = append(results.failed, fmt.Sprintf("go test in %s: %v", module, err))
		}
	}
	if !results.summarize() {
		os.Exit(1)
	}
}

func run(command *exec.Cmd, results *summary) error {
	command.Stderr = os.Stderr
	events, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	err = results.read(events)
	events.Close() // or, after a bad event, go test would wait for a reader
	return errors.Join(err, command.Wait())
}
