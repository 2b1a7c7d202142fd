//go:build vm || hardware

package rdma

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

var (
	benchListen = flag.String("listen", "", "`host:port` on which the benchmarks echo, over RDMA and TCP")
	benchPeer   = flag.String("peer", "", "`host:port` of the echo to measure; the default is -listen")
)

var transports = []struct {
	name   string
	listen func(address string) (net.Listener, error)
	dial   func(ctx context.Context, address string) (net.Conn, error)
}{
	{"rdma", Listen, Dial},
	{
		"tcp",
		func(address string) (net.Listener, error) { return net.Listen("tcp", address) },
		func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	},
}

// BenchmarkServe measures nothing: it is the far end of the others, until it is interrupted.
func BenchmarkServe(b *testing.B) {
	if *benchListen == "" {
		b.Fatal("give -listen")
	}
	serveEchoes(b)
	<-b.Context().Done()
}

// BenchmarkEcho times the round trip of a message. Both transports must echo the largest without
// being read meanwhile, so it is no more than their buffers hold.
func BenchmarkEcho(b *testing.B) {
	eachTransport(b, []int{64, 4 << 10, 64 << 10}, func(b *testing.B, conn net.Conn, message []byte) {
		for b.Loop() {
			must.Get(conn.Write(message))
			must.Get(io.ReadFull(conn, message))
		}
	})
}

// BenchmarkStream times writing without a pause, until the last byte has come back.
func BenchmarkStream(b *testing.B) {
	eachTransport(b, []int{1 << 10, 1 << 20}, func(b *testing.B, conn net.Conn, message []byte) {
		echoed := make(chan error)
		go func() {
			space := make([]byte, 256<<10)
			var err error
			for left, n := b.N*len(message), 0; left > 0 && err == nil; left -= n {
				n, err = conn.Read(space)
			}
			echoed <- err
		}()
		b.ResetTimer()
		for range b.N {
			must.Get(conn.Write(message))
		}
		check(b, <-echoed)
	})
}

func eachTransport(b *testing.B, sizes []int, measure func(*testing.B, net.Conn, []byte)) {
	peer := *benchPeer
	if peer == "" {
		if peer = *benchListen; peer == "" {
			b.Fatal("give -listen for one machine, or -peer for two")
		}
		serveEchoes(b)
	}
	for _, size := range sizes {
		for _, transport := range transports {
			b.Run(fmt.Sprintf("size=%d/transport=%s", size, transport.name), func(b *testing.B) {
				conn, err := transport.dial(b.Context(), peer)
				check(b, err)
				defer conn.Close()
				must.Get(conn.Write([]byte{0})) // so that the far end is ready before timing starts
				must.Get(conn.Read(make([]byte, 1)))
				b.SetBytes(int64(size))
				b.ReportAllocs()
				measure(b, conn, noise(size))
			})
		}
	}
}

func serveEchoes(b *testing.B) {
	for _, transport := range transports {
		listener, err := transport.listen(*benchListen)
		check(b, err)
		b.Cleanup(func() { _ = listener.Close() })
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go func() {
					defer conn.Close()
					// Hiding the methods of both keeps TCP from splicing, so each copies alike.
					_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 64<<10))
				}()
			}
		}()
	}
}
