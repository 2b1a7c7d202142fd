package examples_test

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// patience matters only when a test fails or the machine is overloaded.
const patience = time.Minute

// conversations holds each client's arguments, with ADDR for its server's address, and what it prints.
var conversations = map[string]struct{ arguments, output string }{
	"http":      {"http://ADDR/a?b=1", "200 OK\nHello, you asked to GET /a?b=1\n"},
	"websocket": {"ws://ADDR/ hello wörld", "hello\nwörld\n"},
	"sse":       {"-count 2 http://ADDR/", "1: tick 1\n2: tick 2\n"},
	"rpc":       {"ADDR Ada", "Hello, Ada\n"},
}

func TestEveryClientTalksToItsServer(t *testing.T) {
	built := t.TempDir()
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", built, "./...").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if programs, err := os.ReadDir(built); err != nil || len(programs) != 2*len(conversations) {
		t.Errorf("want a client and a server for each conversation, got %v, %v", programs, err)
	}
	for name, want := range conversations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			t.Cleanup(cancel)
			server, client := filepath.Join(built, name+"-server"), filepath.Join(built, name+"-client")
			if usage := run(ctx, t, server, "-h"); !strings.Contains(usage, `(default "127.0.0.1:`) {
				t.Errorf("want loopback by default, got:\n%s", usage)
			}
			arguments := strings.ReplaceAll(want.arguments, "ADDR", start(ctx, t, server))
			if got := run(ctx, t, client, strings.Fields(arguments)...); got != want.output {
				t.Errorf("got %q, want %q", got, want.output)
			}
		})
	}
}

func run(ctx context.Context, t *testing.T, program string, arguments ...string) string {
	t.Helper()
	output, err := exec.CommandContext(ctx, program, arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", program, err, output)
	}
	return string(output)
}

// start runs a server on a free port until the test ends.
func start(ctx context.Context, t *testing.T, program string) (address string) {
	t.Helper()
	server := exec.CommandContext(ctx, program, "-listen", "127.0.0.1:0")
	server.Stderr = t.Output()
	output, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // The test's context has killed it by then.
	line, err := bufio.NewReader(output).ReadString('\n')
	address, found := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !found {
		t.Fatalf("the server began with %q, %v", line, err)
	}
	return address
}
