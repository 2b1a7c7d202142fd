package e2e_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

type upstreamQueue struct {
	Waiting, Refused int
	TimedOut         int `json:"timed_out"`
}

func awaitQueue(t *testing.T, appliance *rig.Appliance, want upstreamQueue) {
	t.Helper()
	type answer struct {
		Upstreams []struct{ Queue upstreamQueue }
	}
	must.Eventually(t, "the queue's counts", func() bool { return rig.Read[answer](appliance, "upstreams").Upstreams[0].Queue == want })
}

func TestAQueueIsFairToTheClientsBehindAProxyAndOutlastsAReload(t *testing.T) {
	t.Parallel()
	const queueing = `
engine: {workers: 2}
metrics: {address: %q}
trusted_proxies: [127.0.0.0/8]
listeners: [{address: %q, routes: [{proxy: app}]}]
upstreams: {app: {servers: "http://%s", max_requests: 1, queue: {length: 4, timeout: %s}}}
`
	host, address, metrics := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	arrived, finish := make(chan string, 10), make(chan struct{})
	origin := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		arrived <- r.URL.Path
		select {
		case <-finish:
		case <-r.Context().Done():
		}
		hello(w, r)
	})
	appliance := host.Cutwater(queueing, metrics, address, origin, "1m")
	send := func(client, path string, then upstreamQueue) *rig.Conn {
		t.Helper()
		conn := host.Connect(address, nil)
		must.Succeed(t, conn.Send("GET "+path+" HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: "+client+"\r\n\r\n"))
		awaitQueue(t, appliance, then)
		return conn
	}
	wantBusy := func(conn *rig.Conn) {
		t.Helper()
		if reply, err := conn.Receive(); err != nil || reply.Status != http.StatusServiceUnavailable || reply.Header.Get("Retry-After") != "1" {
			t.Errorf("got %+v, %v", reply, err)
		}
	}
	const greedy, modest = "198.18.0.1", "198.18.0.2"
	served := []*rig.Conn{send(greedy, "/1", upstreamQueue{})}
	order := <-arrived
	served = append(served, send(greedy, "/2", upstreamQueue{Waiting: 1}), send(greedy, "/3", upstreamQueue{Waiting: 2}))
	leaver, latest := send(greedy, "/left", upstreamQueue{Waiting: 3}), send(greedy, "/shed", upstreamQueue{Waiting: 4})
	served = append(served, send(modest, "/modest", upstreamQueue{Waiting: 4, Refused: 1}))
	wantBusy(latest)
	leaver.Close()
	awaitQueue(t, appliance, upstreamQueue{Waiting: 3, Refused: 1})

	appliance.Configure(queueing, metrics, address, origin, "10ms")
	appliance.Do("reload")
	wantBusy(send(modest, "/late", upstreamQueue{Waiting: 3, Refused: 1, TimedOut: 1}))
	wantText(t, strings.Join(strings.Fields(appliance.Do("upstreams").Stdout), " "), "WAITING REFUSED TIMED OUT app 1 4 3 1 1")
	page, err := host.Get(metrics, "/metrics")
	must.Succeed(t, err)
	for _, sample := range []string{`waiting{upstream="app"} 3`, `refused_total{upstream="app"} 1`, `timed_out_total{upstream="app"} 1`} {
		wantText(t, page.Body, "cutwater_upstream_queue_"+sample)
	}

	close(finish)
	for _, conn := range served {
		must.Succeed(t, check("hello")(conn.Receive()))
	}
	for len(arrived) > 0 {
		order += <-arrived
	}
	if order != "/1/2/modest/3" {
		t.Errorf("the server got %s", order)
	}
}

func TestATCPConnectionWaitsForItsServerOrIsReset(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	origin := host.Serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "tcp") })
	appliance := host.Cutwater(`
listeners: [{address: %q, protocol: tcp, routes: [{proxy: app}]}]
upstreams: {app: {servers: "tcp://%s", max_requests: 1, queue: {length: 1, timeout: 1m}}}
`, address, origin)
	first := host.Connect(address, nil)
	must.Succeed(t, check("tcp")(first.Get("/")))
	second := host.Connect(address, nil)
	must.Succeed(t, second.Send(rig.Request("/")))
	awaitQueue(t, appliance, upstreamQueue{Waiting: 1})
	if third, err := host.Open(address, nil); err == nil { // the reset may overtake the dial's return
		must.Succeed(t, third.AwaitClose(time.Minute))
	}
	awaitQueue(t, appliance, upstreamQueue{Waiting: 1, Refused: 1})
	first.Close()
	must.Succeed(t, check("tcp")(second.Receive()))
}

func TestQueuedUploadsDoNotStopTheOneThatTheyWaitFor(t *testing.T) {
	t.Parallel()
	const uploads = 60
	host, address, certificate := rig.Loopback(t), rig.FreeAddress(), rig.NewCertificate(t)
	allQueued := make(chan struct{})
	origin := host.Serve(answerWithDigest)
	appliance := host.Cutwater(`
listeners: [{address: %q, tls: %s, routes: [{buffer: none, proxy: app}]}]
upstreams: {app: {servers: "http://%s", max_requests: 1, queue: {timeout: 20s}}}
`, address, certificate.YAML(), origin)
	client, body := rig.H2.Connect(t, address, certificate), randomText(256<<10)
	var senders sync.WaitGroup
	for range uploads {
		senders.Go(func() {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, rig.H2.URL(rig.ServerName, "/"), readerAfter{allQueued, strings.NewReader(body)})
			if err == nil {
				err = check(digestOf(body))(rig.Whole(client.RoundTrip(request)))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	awaitQueue(t, appliance, upstreamQueue{Waiting: uploads - 1})
	close(allQueued)
	senders.Wait()
}

type readerAfter struct {
	start <-chan struct{}
	rest  io.Reader
}

func (r readerAfter) Read(p []byte) (int, error) {
	<-r.start
	return r.rest.Read(p)
}
