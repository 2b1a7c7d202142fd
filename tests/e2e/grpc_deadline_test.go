package e2e_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// cancelEveryStream does what a gRPC server does when a call's deadline passes.
func cancelEveryStream(listener net.Listener, afterHead bool) {
	conn, err := listener.Accept()
	if err != nil {
		return
	}
	defer conn.Close()
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	framer := http2.NewFramer(conn, conn) // A failed write shows in the next read.
	_ = framer.WriteSettings()
	for {
		frame, err := framer.ReadFrame()
		if err != nil {
			return
		}
		if head, ok := frame.(*http2.HeadersFrame); ok {
			if afterHead {
				const status200 = 0x88
				_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: head.StreamID, BlockFragment: []byte{status200}, EndHeaders: true})
			}
			_ = framer.WriteRSTStream(head.StreamID, http2.ErrCodeCancel)
		}
	}
}

func TestExpiredGRPCCallIsCancelledAndNotHeldAgainstTheServer(t *testing.T) {
	t.Parallel()
	for _, afterHead := range []bool{false, true} {
		host, address := rig.Loopback(t), rig.FreeAddress()
		origin := host.Listen(rig.FreeAddress())
		go cancelEveryStream(origin, afterHead)
		appliance := host.Cutwater(`listeners: [{address: "%s", routes: [{proxy: "h2c://%s"}]}]`, address, origin.Addr())

		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://a/Service/Method", nil)
		must.Succeed(t, err)
		request.Header = http.Header{"Content-Type": {"application/grpc"}, "Grpc-Timeout": {"1m"}}
		reply, err := rig.Whole(rig.H2C.Connect(t, address, rig.Certificate{}).RoundTrip(request))
		// A client takes any other ending for an outage or a fault, where it should see its own deadline.
		if reset, ok := errors.AsType[http2.StreamError](err); !ok || reset.Code != http2.ErrCodeCancel {
			t.Errorf("after a head: %t: got %d, %v, want the stream cancelled", afterHead, reply.Status, err)
		}
		if log := appliance.Daemon.Result().Stderr; strings.Contains(log, "upstream failed") {
			t.Errorf("after a head: %t: the server is blamed", afterHead)
		}
	}
}
