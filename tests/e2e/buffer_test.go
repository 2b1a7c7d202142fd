package e2e_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func randomText(size int) string {
	text := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(text)
	return string(text)
}

func digestOf(body string) string {
	return fmt.Sprintf("%d %x", len(body), sha256.Sum256([]byte(body)))
}

func answerWithDigest(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A short body has another digest.
	_, _ = io.WriteString(w, digestOf(string(body)))
}

const lastChunk = "0\r\n\r\n"

// unfinishedPost lacks only lastChunk.
func unfinishedPost(body string) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n", len(body), body)
}

// unnamedFiles counts those that a process has open in a folder.
func unnamedFiles(pid int, folder string) (count int) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, folder+"/#") && strings.HasSuffix(target, " (deleted)") {
			count++
		}
	}
	return count
}

func TestLargeBodiesLieInUnnamedFilesWhoeverRunsTheDaemon(t *testing.T) {
	t.Parallel()
	testhost.RequireRoot(t) // Nobody else may list the engine's descriptors.
	const settings = `listeners: [{address: %q, routes: [{proxy: "http://%s"}]}]` + "\nengine: {workers: %d}"
	body := randomText(3 << 20)
	for _, way := range []string{"root", "an ordinary user", "no file"} {
		t.Run(way, func(t *testing.T) {
			host, address := rig.Loopback(t), rig.FreeAddress()
			origin := host.Serve(answerWithDigest)
			if way == "an ordinary user" {
				host = host.AsOrdinaryUser()
			}
			appliance := host.Install()
			folder := appliance.StateDir + "/spool/bodies"
			if way == "no file" {
				folder = "/var/tmp"
				appliance.StartWith("--listen", address, "--to", "http://"+origin)
			} else {
				appliance.Configure(settings, address, origin, 1)
				appliance.Start()
			}
			engine, conn := appliance.Status().Engine.PID, host.Connect(address, nil)
			must.Succeed(t, conn.Send(unfinishedPost(body)))
			must.Eventually(t, "a file in "+folder, func() bool { return unnamedFiles(engine, folder) == 1 })
			if way != "no file" {
				appliance.Configure(settings, address, origin, 2)
				appliance.Do("reload")
			}
			must.Succeed(t, check(digestOf(body))(conn.Exchange(lastChunk)))
			must.Succeed(t, conn.Send(unfinishedPost(body)))
			conn.Close()
			must.Eventually(t, "both requests to begin and their files to go", func() bool {
				return appliance.Stats().HTTP.Requests == 2 && unnamedFiles(engine, folder) == 0
			})
		})
	}
}

func TestAFullDiskRefusesAnUploadAndShortensNothing(t *testing.T) {
	t.Parallel()
	testhost.RequireRoot(t)
	host, address, large := rig.Loopback(t), rig.FreeAddress(), randomText(24<<20)
	var uploads atomic.Int32
	origin := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, large)
			return
		}
		uploads.Add(1)
		answerWithDigest(w, r)
	})
	appliance := host.Install()
	spool := appliance.StateDir + "/spool"
	must.Succeed(t, os.MkdirAll(spool, 0o700))
	appliance.Configure(`listeners: [{address: %q, routes: [{buffer: all, proxy: "http://%s"}]}]`, address, origin)
	// The disk is mounted only for the daemon, and ends with it.
	appliance.Daemon = host.Under("unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=8m none "$0" && exec "$@"`, spool).
		StartServer(address, appliance.CommandLine("run", "-c", appliance.ConfigFile)...)
	post := func(size int) (rig.Reply, error) {
		conn := host.Connect(address, nil)
		go io.WriteString(conn, unfinishedPost(large[:size])+lastChunk) //nolint:errcheck // The reply may come first.
		return conn.Exchange("")
	}
	wantRefused := func(size int) {
		t.Helper()
		if reply, err := post(size); reply.Status != http.StatusServiceUnavailable {
			t.Fatalf("%d bytes got %d, %v", size, reply.Status, err)
		}
	}
	wantTaken := func(size int) {
		t.Helper()
		must.Succeed(t, check(digestOf(large[:size]))(post(size)))
	}

	wantRefused(9 << 20)
	wantTaken(3 << 20)
	filler := fmt.Sprintf("/proc/%d/root%s/filler", appliance.Daemon.PID, spool)
	must.Eventually(t, "the whole disk to be free, and then filled", func() bool { return os.WriteFile(filler, make([]byte, 8<<20), 0o600) == nil })
	wantRefused(3 << 20)
	wantTaken(1 << 20) // Memory holds it.
	if reply, err := host.Get(address, "/"); err != nil || reply.Body != large {
		t.Errorf("a reply came with %d of %d bytes, %v", len(reply.Body), len(large), err)
	}
	must.Succeed(t, os.Remove(filler))
	wantTaken(3 << 20)
	if got := uploads.Load(); got != 3 {
		t.Errorf("the origin saw %d uploads, and 3 were taken", got)
	}
	must.Eventually(t, "the log to give the cause", func() bool {
		return strings.Contains(appliance.Daemon.Result().Stderr, "the disk is nearly full")
	})
}
