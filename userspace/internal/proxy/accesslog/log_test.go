package accesslog

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newLog(t *testing.T) *Log {
	l := New(slog.New(slog.DiscardHandler))
	t.Cleanup(l.Close)
	return l
}

func open(t *testing.T, l *Log, path, format string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must.Succeed(t, err)
	defer file.Close()
	must.Succeed(t, l.Configure(config.AccessLog{Path: path, Format: format}, file))
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	must.Succeed(t, err)
	return text
}

// blockingPipe is what a shell or a container gives a process for its standard output.
func blockingPipe(t *testing.T) (reader, writer *os.File) {
	var fds [2]int
	must.Succeed(t, unix.Pipe2(fds[:], unix.O_CLOEXEC))
	reader, writer = os.NewFile(uintptr(fds[0]), "reader"), os.NewFile(uintptr(fds[1]), "writer")
	t.Cleanup(func() { reader.Close(); writer.Close() })
	return reader, writer
}

func write(l *Log, worker, count int) {
	e := fullEntry()
	for range count {
		l.Write(worker, &e)
	}
}

// countWhole fails unless text is only copies of the line that write logs.
func countWhole(t *testing.T, text []byte) int {
	t.Helper()
	e := fullEntry()
	line := appendCombined(nil, &e, nil, new(stamp))
	count := bytes.Count(text, line)
	if count*len(line) != len(text) {
		t.Fatalf("broken lines: %.300q", bytes.ReplaceAll(text, line, nil))
	}
	return count
}

func TestEachLineAppearsWithoutAnotherToPushIt(t *testing.T) {
	l, path := newLog(t), filepath.Join(t.TempDir(), "log")
	open(t, l, path, "combined")
	for i := range 3 {
		write(l, 100*i, 1)
		must.Eventually(t, "the line", func() bool { return bytes.Count(read(t, path), []byte("\n")) == i+1 })
	}
}

func TestLinesKeepTheFileAndFormatOfTheirTime(t *testing.T) {
	l, dir := newLog(t), t.TempDir()
	write(l, 0, 1)
	open(t, l, dir+"/a", "combined")
	write(l, 0, 2)
	open(t, l, dir+"/b", "json")
	write(l, 0, 1)
	if !l.Enabled() {
		t.Error("the log is off")
	}
	must.Succeed(t, l.Configure(config.AccessLog{}, nil))
	if l.Enabled() {
		t.Error("the log is on")
	}
	write(l, 0, 1)
	l.Close()
	e := fullEntry()
	if a, b := read(t, dir+"/a"), read(t, dir+"/b"); countWhole(t, a) != 2 || !bytes.Equal(b, appendJSON(nil, &e, nil, new(stamp))) {
		t.Errorf("the files hold\n%s\nand\n%s", a, b)
	}
}

func TestSwappingFilesUnderLoadLosesNoLine(t *testing.T) {
	const workers, swaps, burst = 4, 30, 200
	l, dir := newLog(t), t.TempDir()
	open(t, l, dir+"/0", "combined")
	for i := range swaps {
		var group sync.WaitGroup
		for worker := range workers {
			group.Go(func() { write(l, worker, burst) })
		}
		open(t, l, fmt.Sprint(dir, "/", i%2), "combined")
		group.Wait()
	}
	l.Close()
	if got := countWhole(t, read(t, dir+"/0")) + countWhole(t, read(t, dir+"/1")); got != workers*swaps*burst || l.Lost() != 0 || l.Warning() != "" {
		t.Errorf("%d lines of %d, %d lost, warning %q", got, workers*swaps*burst, l.Lost(), l.Warning())
	}
}

func TestTwoLogsOnOnePipeKeepTheirLinesWhole(t *testing.T) {
	reader, writer := blockingPipe(t)
	var group sync.WaitGroup
	var received bytes.Buffer
	logs := []*Log{newLog(t), newLog(t)}
	for _, l := range logs {
		must.Succeed(t, l.Configure(config.AccessLog{}, writer))
		write(l, 0, 5000)
	}
	writer.Close()
	group.Go(func() { _, _ = received.ReadFrom(reader) })
	for _, l := range logs {
		l.Close()
	}
	group.Wait()
	if got := countWhole(t, received.Bytes()); got != 10000 {
		t.Errorf("%d lines arrived", got)
	}
}

func TestStuckPipeCostsCountedLinesAndNoWaiting(t *testing.T) {
	const lines = 3 * bufferLimit / 128
	l := newLog(t)
	reader, writer := blockingPipe(t)
	must.Succeed(t, l.Configure(config.AccessLog{Path: "-"}, writer))
	writer.Close()
	write(l, 0, lines)
	if l.Lost() == 0 || !strings.Contains(l.Warning(), "reader of its pipe") {
		t.Errorf("%d lost, warning %q", l.Lost(), l.Warning())
	}
	l.Close()
	<-l.latest.done
	text, err := io.ReadAll(reader)
	must.Succeed(t, err)
	if got := countWhole(t, text); got+int(l.Lost()) != lines {
		t.Errorf("%d written and %d lost of %d", got, l.Lost(), lines)
	}
}

func TestFailingFileIsNamedWithItsError(t *testing.T) {
	l := newLog(t)
	open(t, l, "/dev/full", "combined")
	write(l, 0, 3)
	must.Eventually(t, "the loss", func() bool { return l.Lost() == 3 })
	if got, want := l.Warning(), "the access log /dev/full has lost 3 lines: no space left on device"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	l.losses.last = l.losses.last.Add(-2 * warningLife)
	if got := l.Warning(); got != "" {
		t.Errorf("an old loss gives %q", got)
	}
}

func TestLineThatHalfFitsIsTakenBack(t *testing.T) {
	l, path := newLog(t), filepath.Join(t.TempDir(), "log")
	// The limit on a file's size cuts a write short as a full disk does. It binds the whole process,
	// so it lies far above the size of the test's other files.
	const room, limit = 1000, 1 << 28
	must.Succeed(t, os.WriteFile(path, nil, 0o600))
	must.Succeed(t, os.Truncate(path, limit-room))
	var usual unix.Rlimit
	must.Succeed(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	must.Succeed(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: usual.Max}))
	open(t, l, path, "combined")
	write(l, 0, 20)
	l.Close()
	must.Succeed(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &usual))

	file, err := os.Open(path)
	must.Succeed(t, err)
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, limit-room, room))
	must.Succeed(t, err)
	if got := countWhole(t, text); got == 0 || got+int(l.Lost()) != 20 {
		t.Errorf("%d written and %d lost of 20", got, l.Lost())
	}
}
