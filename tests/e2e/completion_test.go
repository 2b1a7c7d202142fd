package e2e_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestRealShellsCompleteAndRunNothing(t *testing.T) {
	t.Parallel()
	for shell, start := range map[string]struct{ flag, load string }{
		"bash": {"--norc", "source <(cutwater completion bash)"},
		"zsh":  {"-f", "autoload compinit; compinit -u -D; source <(cutwater completion zsh)"},
		"fish": {"--no-config", "set fish_autosuggestion_enabled 0; cutwater completion fish | source"},
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			home := t.TempDir()
			state := filepath.Join(home, "state")
			term := openTerminal(t, "env", "-i", "TERM=screen", "HOME="+home, "PATH="+filepath.Dir(rig.Binary)+":/usr/bin:/bin",
				"CUTWATER_STATE_DIR="+state, "CUTWATER_RUN_DIR="+state, "CUTWATER_PIN_DIR="+state, rig.Program(t, shell), start.flag)
			term.resize(200, 24)
			term.press(start.load+"; touch edge.yaml; mkdir elsewhere; expr 1200 + 34", "Enter")
			term.await("1234")
			for _, line := range []struct{ typed, added string }{
				{"upst", "reams"},
				{"--run-dir ban feeds ref", "resh"},
				{"debug profile --process sup", "ervisor"},
				{"debug profile --process=eng", "ine"},
				{"debug profile --for=1s gor", "outine"},
				{"check -c ed", "ge.yaml"},
				{"stats --state-dir e", "lsewhere"},
				{"why --to 2001:db8::1 --prot", "ocol"},
				{"ban 198.18.0.1 --forc", "e"},
			} {
				term.press("cutwater "+line.typed, "Tab")
				term.await("cutwater " + line.typed + line.added)
				term.press("C-u")
			}
			if _, err := os.Stat(state); err == nil {
				t.Error("completing ran a command")
			}
		})
	}
}
