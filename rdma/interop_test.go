//go:build vm && !nordma

package rdma

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

// Enough round trips to wrap both rings and renew credit. With -T v, rstream checks every byte.
const rstreamRounds, rstreamSize = 150, 5000

func rstream(t *testing.T, arguments ...string) <-chan error {
	arguments = append(arguments, "-T", "v", "-T", "b", "-C", "1", "-I", strconv.Itoa(rstreamRounds), "-S", strconv.Itoa(rstreamSize))
	command := exec.CommandContext(t.Context(), "rstream", arguments...)
	outcome := make(chan error, 1)
	go func() {
		output, err := command.CombinedOutput()
		if err != nil || bytes.Contains(output, []byte("fail")) || !bytes.Contains(output, []byte("custom")) {
			err = errors.Join(err, errors.New(string(output)))
		}
		outcome <- err
	}()
	return outcome
}

// rstreamMessages returns what each end of rstream sends: 16 bytes to synchronise, then the rounds.
// The bytes count up.
func rstreamMessages() [][]byte {
	all := make([]byte, 16+rstreamRounds*rstreamSize)
	for index := range all {
		all[index] = byte(index)
	}
	return slices.AppendSeq([][]byte{all[:16]}, slices.Chunk(all[16:], rstreamSize))
}

func expect(t *testing.T, conn net.Conn, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %v..., want %v...: %v", got[:8], want[:8], err)
	}
}

func TestServesRstream(t *testing.T) {
	listener := listening(t)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	outcome := rstream(t, "-s", deviceHost, "-p", port)
	conn := owned(t, must.Get(listener.Accept()))
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	for _, message := range rstreamMessages() {
		expect(t, conn, message)
		must.Get(conn.Write(message))
	}
	wantError(t, conn.WaitReadable(), io.EOF)
	check(t, await(t, outcome))
}

func TestDialsRstream(t *testing.T) {
	outcome := rstream(t, "-b", deviceHost, "-p", "7601")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	dialed, err := Dial(ctx, deviceHost+":7601")
	for retry := time.Tick(100 * time.Millisecond); errors.Is(err, syscall.ECONNREFUSED); <-retry {
		dialed, err = Dial(ctx, deviceHost+":7601")
	}
	check(t, err)
	conn := owned(t, dialed)
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	for _, message := range rstreamMessages() {
		must.Get(conn.Write(message))
		expect(t, conn, message)
	}
	check(t, conn.Close())
	check(t, await(t, outcome))
}

func TestServesCurlUnderThePreloadLibrary(t *testing.T) {
	preload := must.Get(filepath.Glob("/usr/lib/*/rsocket/librspreload.so"))
	if len(preload) == 0 {
		t.Fatal("librspreload.so is missing: install librdmacm1")
	}
	listener := listening(t)
	server := &http.Server{ReadHeaderTimeout: patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	want := noise(1 << 20)
	curl := exec.CommandContext(t.Context(), "curl", "-sS", "--noproxy", "*", "--max-time", "60", "--data-binary", "@-", "http://"+listener.Addr().String())
	curl.Env, curl.Stdin, curl.Stderr = append(os.Environ(), "LD_PRELOAD="+preload[0]), bytes.NewReader(want), os.Stderr
	if got, err := curl.Output(); err != nil || !bytes.Equal(got, want) {
		t.Errorf("curl read %d bytes: %v", len(got), err)
	}
}
