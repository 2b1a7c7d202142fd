package e2e_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	grpctesting "google.golang.org/grpc/interop/grpc_testing"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// mixOrigins echo what they are sent, in each protocol of the mixed load.
type mixOrigins struct {
	grpctesting.UnimplementedTestServiceServer
	web            [2]string
	grpc, rpc, tcp string

	posts  atomic.Int64 // those to /counted
	busy   atomic.Int64 // requests and streams in progress
	events sync.Map     // from an event stream's query to the channel of what it is to send
	open   sync.Map     // the connections that were accepted and are not closed
}

func newMixOrigins(t *testing.T, host rig.Host) *mixOrigins {
	o := &mixOrigins{}
	t.Cleanup(o.hangUp)
	serve := func(run func(net.Listener) error) (address string) {
		listener := notingListener{host.Listen(rig.FreeAddress()), &o.open}
		go run(listener) //nolint:errcheck // It ends when the cleanup closes it.
		return listener.Addr().String()
	}
	for i := range o.web {
		o.web[i] = serve((&http.Server{Handler: o.site(i)}).Serve)
	}
	server := grpc.NewServer()
	grpctesting.RegisterTestServiceServer(server, o)
	o.grpc = serve(server.Serve)
	o.rpc = serveEchoes(t, notingListener{host.Listen(rig.FreeAddress()), &o.open}, "")
	o.tcp = serve(o.echoBytes)
	return o
}

func (o *mixOrigins) work() (done func()) {
	o.busy.Add(1)
	return func() { o.busy.Add(-1) }
}

func (o *mixOrigins) site(number int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		defer o.work()()
		switch r.URL.Path {
		case "/origin":
			fmt.Fprint(w, number)
		case "/socket":
			gorillaHandler(echoMessages)(w, r)
		case "/events":
			o.sendEvents(w, r)
		case "/counted":
			o.posts.Add(1)
			fallthrough
		default:
			if body, err := io.ReadAll(r.Body); err == nil {
				_, _ = w.Write(body) // The client checks it.
			}
		}
	}
}

func echoMessages(e wsEnd) {
	defer e.abort()
	for {
		if kind, data, err := e.read(); err != nil || e.write(kind, data) != nil {
			return
		}
	}
}

func (o *mixOrigins) sendEvents(w http.ResponseWriter, r *http.Request) {
	texts, _ := o.events.LoadAndDelete(r.URL.RawQuery)
	w.Header().Set("Content-Type", "text/event-stream")
	sendNow(w, "")
	for {
		select {
		case text := <-texts.(chan string):
			sendNow(w, "data: "+text+"\n\n")
		case <-r.Context().Done():
			return
		}
	}
}

func (o *mixOrigins) FullDuplexCall(stream grpctesting.TestService_FullDuplexCallServer) error {
	defer o.work()()
	for {
		request, err := stream.Recv()
		if err == nil {
			err = stream.Send(&grpctesting.StreamingOutputCallResponse{Payload: request.Payload})
		}
		if err != nil {
			return err
		}
	}
}

func (o *mixOrigins) echoBytes(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer o.work()()
			defer conn.Close()
			_, _ = io.Copy(conn, conn) // The client checks it.
		}()
	}
}

// hangUp closes every connection, and so empties the appliance's pools.
func (o *mixOrigins) hangUp() {
	for conn := range o.open.Range {
		conn.(net.Conn).Close()
	}
}

// A notingListener keeps the set of its open connections.
type notingListener struct {
	net.Listener
	open *sync.Map
}

type notedConn struct {
	net.Conn
	open *sync.Map
}

func (l notingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	noted := notedConn{conn, l.open}
	l.open.Store(noted, nil)
	return noted, nil
}

func (c notedConn) Close() error {
	c.open.Delete(c)
	return c.Conn.Close()
}
