package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func awaitCapturing(t *testing.T, capture *rig.Process) *rig.Process {
	t.Helper()
	must.Eventually(t, "the capture to start", func() bool {
		result := capture.Result()
		return strings.Contains(result.Stderr+result.Stdout, "capturing") || !capture.Running()
	})
	return capture
}

func startCapture(t *testing.T, e edge, appliance *rig.Appliance, flags ...string) *rig.Process {
	t.Helper()
	return awaitCapturing(t, e.server.Start(appliance.CommandLine(append([]string{"capture"}, flags...)...)...))
}

// wantPcap checks that a capture ended well, and returns what tcpdump makes of its file.
func wantPcap(t *testing.T, e edge, capture rig.Result, file string) string {
	t.Helper()
	read := e.server.Run(testhost.RequireProgram(t, "tcpdump"), "-nr", file)
	if capture.Status != 0 || read.Status != 0 {
		t.Fatalf("%v\n%v", capture, read)
	}
	return read.Stdout
}

func TestCaptureWritesWhatTcpdumpReadsWithAndWithoutADaemon(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		appliance, dir := e.server.Cutwater(filtering), rig.TempDir(t)
		appliance.Do("ban", e.family.client.String())
		want := e.family.server.String() + ".80: Flags [S]"

		file := filepath.Join(dir, "drops.pcapng")
		capture := startCapture(t, e, appliance, "-w", file, "--reason", "ban", "--count", "1")
		wantFailure(t, appliance.Try("capture"), 1, "another capture")
		appliance.Do("reload")
		wantDropped(t, appliance, e.client, e.port(80))
		if text := wantPcap(t, e, capture.Wait(), file); strings.Count(text, "\n") != 1 || !strings.Contains(text, want) {
			t.Errorf("want one SYN in:\n%s", text)
		}
		content, err := os.ReadFile(file)
		must.Succeed(t, err)
		wantText(t, string(content), "\x01\x00\x03\x00ban\x00") // the comment option

		must.Eventually(t, "the daemon to admit another capture", func() bool {
			capture = startCapture(t, e, appliance, "-w", file)
			return strings.Contains(capture.Result().Stderr, "capturing")
		})
		appliance.Daemon.Stop(syscall.SIGTERM)
		wantFailure(t, capture.Wait(), 1, "the daemon has stopped")

		capture = startCapture(t, e, appliance, "-w", "-")
		wantDropped(t, appliance, e.client, e.port(80)) // other commands work meanwhile
		result := capture.Stop(syscall.SIGINT)
		must.Succeed(t, os.WriteFile(file, []byte(result.Stdout), 0o600))
		wantText(t, wantPcap(t, e, result, file), want)
	})
}

func TestAnInterruptedCaptureOfNothingIsAWholeFile(t *testing.T) {
	t.Parallel()
	e, file := newEdge(t, ipv4), filepath.Join(rig.TempDir(t), "empty.pcapng")
	capture := startCapture(t, e, e.server.Cutwater(filtering), "-w", file)
	if text := wantPcap(t, e, capture.Stop(syscall.SIGINT), file); text != "" {
		t.Errorf("want no packets, got %s", text)
	}
}

func TestCapturePrintsLinesOnATerminal(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		appliance := e.server.Cutwater(filtering)
		appliance.Do("ban", e.family.client.String())
		command := strings.Join(appliance.CommandLine("capture", "--count", "1"), " ")
		capture := awaitCapturing(t, e.server.Start(testhost.RequireProgram(t, "script"), "-qec", command, os.DevNull))
		wantDropped(t, appliance, e.client, e.port(80))
		wantText(t, capture.Wait().Stdout, "lab0 ban: TCP ", e.family.client.String(), " > "+e.port(80))
	})
}

func TestCaptureRefusesMistakesAndSparesTheFile(t *testing.T) {
	t.Parallel()
	appliance, file := newEdge(t, ipv4).server.Install(), filepath.Join(rig.TempDir(t), "kept")
	must.Succeed(t, os.WriteFile(file, []byte("kept"), 0o600))
	wantFailure(t, appliance.Try("capture", "-w", file, "--reason", "bans"), 2, "did you mean ban?", "malformed, ")
	wantFailure(t, appliance.Try("capture", "-w", file, "--count", "0"), 2, "not a number of packets")
	wantFailure(t, appliance.Try("capture", "-w", file), 1, "no interface is filtered")
	if content, err := os.ReadFile(file); string(content) != "kept" {
		t.Errorf("the file now holds %q, %v", content, err)
	}
}
