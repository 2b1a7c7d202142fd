package metrics

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A stand is a server whose supervisor is the test.
type stand struct {
	*Server
	address string
	asked   chan struct{}
}

func newStand(engine Engine) *stand {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	s := &stand{address: listener.Addr().String(), asked: make(chan struct{}, 100)}
	s.Server = NewServer(Host{
		Ask: func() { s.asked <- struct{}{} }, Engine: func() Engine { return engine }, Logger: slog.Default(),
	})
	s.Serve(Listeners{listener})
	return s
}

func (s *stand) send(text string) net.Conn {
	conn := must.Get(net.Dial("tcp", s.address))
	_ = conn.SetDeadline(time.Now().Add(must.Patience))
	_, _ = io.WriteString(conn, text)
	return conn
}

const request = "GET /metrics HTTP/1.0\r\n\r\n"

func rest(conn net.Conn) string {
	defer conn.Close()
	text, err := io.ReadAll(conn)
	if os.IsTimeout(err) {
		return "still open"
	}
	return string(text)
}

func (s *stand) scrape(figures *report.Figures) string {
	conn := s.send(request)
	<-s.asked
	s.Deliver(figures)
	return rest(conn)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// fill gives every number in v a value of its own, and every list and map one entry.
func fill(v reflect.Value, path string, numbers map[string]int64) {
	switch {
	case v.CanInt() || v.CanUint():
		numbers[path] = 7000 + int64(len(numbers))
		v.Set(reflect.ValueOf(numbers[path]).Convert(v.Type()))
	case v.Kind() == reflect.String:
		v.SetString("not UTF-8 \xff")
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), path, numbers)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), path, numbers)
	case v.Kind() == reflect.Map:
		value := reflect.New(v.Type().Elem()).Elem()
		fill(value, path, numbers)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("key"), value)
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(value, path+"."+field.Name, numbers)
			}
		}
	}
}

func filledStats() (stats report.Stats) {
	fill(reflect.ValueOf(&stats).Elem(), "Stats", map[string]int64{})
	return stats
}

func newFilledStand() *stand {
	stats := filledStats()
	return newStand(Engine{Stats: stats.EngineStats})
}

func TestAScrapeHasTheCountersOfBothProcesses(t *testing.T) {
	stats := filledStats()
	s := newStand(Engine{Stats: stats.EngineStats})
	defer s.Close()
	requests := stats.HTTP.Requests
	stats.EngineStats = report.EngineStats{}
	wantText(t, s.scrape(&report.Figures{Stats: &stats}),
		fmt.Sprintf("\ncutwater_http_requests_total %d\n", requests),
		fmt.Sprintf("\ncutwater_bans_lost_total{reason=\"rate\"} %d\n", stats.Lost.Bans.Rate),
		fmt.Sprintf("\ncutwater_hits_total{kind=\"not UTF-8 \uFFFD\",name=\"not UTF-8 \uFFFD\"} %d\n", stats.Hits[0].Packets))
}

func TestLatencyBucketsAddUp(t *testing.T) {
	stats := filledStats()
	route := report.RouteStats{Listener: "l", Route: "r", Seconds: 61.5}
	route.Latencies[0], route.Latencies[2], route.Latencies[len(report.LatencyBounds)] = 1, 2, 4
	s := newStand(Engine{Stats: stats.EngineStats, Routes: []report.RouteStats{route}})
	defer s.Close()
	wantText(t, s.scrape(&report.Figures{}), `le="0.001"} 1`, `le="0.0025"} 1`, `le="0.005"} 3`, `le="30"} 3`, `le="+Inf"} 7`,
		`_sum{listener="l",route="r"} 61.5`, `_count{listener="l",route="r"} 7`)
}

func TestScrapesThatWaitShareOneQuestion(t *testing.T) {
	s := newFilledStand()
	defer s.Close()
	first := s.ask()
	if s.ask() != first || len(s.asked) != 1 {
		t.Errorf("two scrapes asked %d times", len(s.asked))
	}
	s.Deliver(&report.Figures{})
	if s.ask() == first {
		t.Error("a later scrape got old figures")
	}
}

func TestConnectionsAreBoundedAndSilentOnesClosed(t *testing.T) {
	t.Parallel()
	s := newFilledStand()
	defer s.Close()
	var silent []net.Conn
	for range maxConnections {
		silent = append(silent, s.send(""))
	}
	if reply := rest(s.send("GET / HTTP/1.0\r\n\r\n")); reply != "" {
		t.Errorf("a connection over the limit got %q", reply)
	}
	for _, conn := range silent {
		if reply := rest(conn); reply != "" {
			t.Errorf("a silent connection got %q", reply)
		}
	}
	wantText(t, s.scrape(&report.Figures{}), "cutwater_supervisor_up 1")
}

func TestOnlyAGetOfMetricsAsksTheSupervisor(t *testing.T) {
	s := newFilledStand()
	defer s.Close()
	for text, status := range map[string]int{
		"GET /debug/pprof/ HTTP/1.0\r\n\r\n":                                                http.StatusNotFound,
		"POST /metrics HTTP/1.0\r\n\r\n":                                                    http.StatusMethodNotAllowed,
		"GET /metrics HTTP/1.0\r\nX: " + strings.Repeat("x", 2*maxHeaderBytes) + "\r\n\r\n": http.StatusRequestHeaderFieldsTooLarge,
	} {
		wantText(t, rest(s.send(text)), http.StatusText(status))
	}
	if len(s.asked) > 0 {
		t.Error("the supervisor was asked")
	}
}

func TestAClosingServerSendsItsScrapesOn(t *testing.T) {
	s := newFilledStand()
	silent, waiting := s.send(""), s.send(request)
	defer silent.Close()
	<-s.asked
	s.Close()
	wantText(t, rest(waiting), " 307 ", "Location: /metrics")
}

func TestAScraperThatStopsReadingHoldsUpNoOther(t *testing.T) {
	stats := filledStats()
	group := report.Upstream{Name: strings.Repeat("a", 500)} // the page is then more than sockets hold
	for i := range 5000 {
		group.Servers = append(group.Servers, report.UpstreamServer{Server: fmt.Sprint(i)})
	}
	s := newStand(Engine{Stats: stats.EngineStats, Upstreams: []report.Upstream{group}})
	defer s.Close()
	stalled := s.send(request)
	defer stalled.Close()
	<-s.asked
	s.Deliver(nil)
	must.Get(stalled.Read(make([]byte, 1)))

	other := s.send(request)
	_ = other.SetDeadline(time.Now().Add(writeTimeout * 2 / 3))
	<-s.asked
	s.Deliver(nil)
	if page := rest(other); strings.Count(page, "\ncutwater_upstream_server_requests_total{") != len(group.Servers) {
		t.Errorf("got %.100s", page)
	}
}

func TestAScraperThatHasClosedItsOwnSideGetsThePage(t *testing.T) {
	s := newFilledStand()
	defer s.Close()
	for range 20 {
		conn := s.send(request)
		_ = conn.(*net.TCPConn).CloseWrite()
		<-s.asked
		time.Sleep(time.Millisecond) // for net/http to see the end
		s.Deliver(nil)
		wantText(t, rest(conn), "cutwater_supervisor_up 0\n")
	}
}
