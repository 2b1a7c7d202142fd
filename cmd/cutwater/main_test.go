package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "engine" { // a supervisor starts this binary under any name
		main()
	}
	testscript.Main(m, map[string]func(){"cutwater": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("CUTWATER_RUN_DIR", filepath.Join(env.WorkDir, "run"))
			env.Setenv("CUTWATER_STATE_DIR", filepath.Join(env.WorkDir, "state"))
			env.Setenv("CUTWATER_PIN_DIR", filepath.Join(env.WorkDir, "pins"))
			env.Setenv("ESC", "\x1b")
			env.Setenv("CSI", "\u009b")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits runs a program and requires an exit status: exits STATUS PROGRAM ARGUMENT...
func exits(script *testscript.TestScript, _ bool, arguments []string) {
	status := 0
	if err := script.Exec(arguments[1], arguments[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			script.Fatalf("%v", err)
		}
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != arguments[0] {
		script.Fatalf("exit status %d, want %s", status, arguments[0])
	}
}
