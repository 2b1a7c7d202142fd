package logging

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A sink is a standard error that can be held up, or fail.
type sink struct {
	sync.Mutex
	text    bytes.Buffer
	stuck   chan struct{} // writes wait until it is closed
	failure error
}

func (s *sink) Write(line []byte) (int, error) {
	if s.stuck != nil {
		<-s.stuck
	}
	s.Lock()
	defer s.Unlock()
	if s.failure != nil {
		return 0, s.failure
	}
	return s.text.Write(line)
}

func (s *sink) want(t *testing.T, count int, part string) {
	t.Helper()
	synctest.Wait()
	s.Lock()
	defer s.Unlock()
	if got := strings.Count(s.text.String(), part); got != count {
		t.Errorf("%q appears %d times, want %d, in\n%.2000s", part, got, count, &s.text)
	}
}

func logTo(t *testing.T, output *sink, settings Settings) *slog.Logger {
	t.Helper()
	logger, err := open(output, settings, "process", "test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { close(logger.Handler().(throttled).queue.entries) })
	return logger
}

func TestAFloodOfOneMessageIsCountedAndHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		output := &sink{}
		logger := logTo(t, output, Settings{})
		for client := range 5000 {
			logger.With("client", client).Info("flood")
		}
		logger.Info("rare")
		output.want(t, linesPerPeriod, "msg=flood")
		output.want(t, 1, "msg=rare")

		time.Sleep(period)
		output.want(t, 1, "process=test message=flood lines=4900")
		logger.Info("flood")
		output.want(t, linesPerPeriod+1, "msg=flood")
	})
}

func TestAFloodOfDifferentMessagesIsBoundedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		output := &sink{}
		logger := logTo(t, output, Settings{})
		for i := range 3 * maxMessages {
			logger.Info(fmt.Sprint("flood", i))
			synctest.Wait()
		}
		output.want(t, maxMessages+linesPerPeriod, "msg=flood")
	})
}

func TestAStuckOutputHoldsUpNobodyAndItsLossesAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		output := &sink{stuck: make(chan struct{})}
		logger := logTo(t, output, Settings{})
		logger.Info("the write that sticks")
		synctest.Wait()
		for i := range maxQueued + 7 {
			logger.Info(fmt.Sprint("line", i%20))
		}
		Flush(logger)
		close(output.stuck)
		output.want(t, maxQueued, "msg=line")
		output.want(t, 1, "process=test lines=7\n")
	})
}

func TestLinesThatAFullDiskRefusedAreReportedOnceItHasRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		output := &sink{failure: errors.New("no space")}
		logger := logTo(t, output, Settings{})
		logger.Info("one")
		logger.Info("two")
		Flush(logger)
		output.failure = nil
		logger.Info("three")
		output.want(t, 1, "lines=2\n")
	})
}

func TestJSONSpellsValuesAsTextDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		output := &sink{}
		logger := logTo(t, output, Settings{Format: "json", Level: "warn"})
		logger.Info("quiet")
		logger.Warn("loud", "for", time.Minute, "peer", &net.TCPAddr{IP: net.IPv6loopback, Port: 1}, "error", errors.New("a\nb"))
		output.want(t, 0, "quiet")
		output.want(t, 1, `"level":"WARN","msg":"loud","process":"test","for":"1m0s","peer":"[::1]:1","error":"a\nb"}`)
	})
}
