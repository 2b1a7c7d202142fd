package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var relayRows = []row{{
	name: "tcp/relay", work: "CPU for each GiB relayed on one TCP connection, ms",
	rounds: 9, ratioAtMost: 1, prepare: prepareRelay,
}}

var relays = []proxy{
	{name: "Cutwater", start: func(l *lab, address string, s site) *rig.Process {
		return runCutwater(l, fmt.Sprintf(`{address: "%s", protocol: tcp, routes: [{proxy: "tcp://%s"}]}`, address, s.origin))
	}},
	{"nginx", func(l *lab, address string, s site) *rig.Process {
		return runNginx(l, s.build, 1, address, s.build.loadStream()+fmt.Sprintf(`
stream { server { listen %s; proxy_pass %s; proxy_buffer_size 1m; } }`, address, s.origin))
	}, nginx},
	{"HAProxy", func(l *lab, address string, s site) *rig.Process {
		return runHAProxy(l, s.build, 1, address, fmt.Sprintf(`
global
	nbthread 1
	maxconn 100
	tune.pipesize 1048576
listen relay
	mode tcp
	bind %s
	option splice-request
	option splice-response
	timeout connect 5s
	timeout client 1h
	timeout server 1h
	server origin %s
`, address, s.origin))
	}, haproxy},
}

func prepareRelay(l *lab) (contenders []contender) {
	half := newNoise(1 << 29)
	eachBuild(l, site{origin: half.serve(l)}, relays, func(p proxy, s site) {
		address := rig.FreeAddress()
		server := p.start(l, address, s)
		contenders = append(contenders, contender{s.build.label(p.name), func(l *lab) float64 {
			processes := server.Tree()
			before := cpuTime(l, processes)
			conn := rig.Loopback(l).Connect(address, nil).Conn
			must.Succeed(l, conn.SetDeadline(time.Now().Add(4*rig.Patience)))
			must.Succeed(l, half.send(conn))
			must.Succeed(l, half.expect(conn))
			if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				l.Fatalf("want the stream's end, got %d more bytes and %v", n, err)
			}
			return (cpuTime(l, processes) - before).Seconds() * 1e3
		}})
	})
	return contenders
}

// noise is a stream that repeats a random block. The block's length is a prime,
// so that no buffer's worth can be lost, repeated or moved unseen.
type noise struct {
	block []byte
	size  int
}

var errNoBytes = errors.New("the stream ended before its first byte")

func newNoise(size int) noise {
	n := noise{make([]byte, 262_139), size}
	_, _ = rand.NewChaCha8([32]byte{}).Read(n.block) // It never fails.
	return n
}

// serve starts an origin that takes the stream, sends it back, and closes.
func (n noise) serve(l *lab) (address string) {
	listener := rig.Loopback(l).Listen(rig.FreeAddress())
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go n.answer(l, conn)
		}
	}()
	return listener.Addr().String()
}

func (n noise) answer(l *lab, conn net.Conn) {
	defer conn.Close()
	err := n.expect(conn)
	if err == nil {
		err = n.send(conn)
	}
	// The knock that finds a relay ready arrives here with no bytes.
	if err != nil && !errors.Is(err, errNoBytes) {
		l.Errorf("at the origin: %v", err)
	}
}

func (n noise) send(w io.Writer) (err error) {
	for left := n.size; left > 0 && err == nil; left -= len(n.block) {
		_, err = w.Write(n.block[:min(left, len(n.block))])
	}
	return err
}

func (n noise) expect(r io.Reader) error {
	buffer := make([]byte, len(n.block))
	for taken := 0; taken < n.size; taken += len(buffer) {
		want := n.block[:min(n.size-taken, len(n.block))]
		count, err := io.ReadFull(r, buffer[:len(want)])
		switch {
		case err != nil && taken+count == 0:
			return fmt.Errorf("%w: %w", errNoBytes, err)
		case err != nil:
			return fmt.Errorf("after %d of %d bytes: %w", taken+count, n.size, err)
		case !bytes.Equal(buffer[:count], want):
			return fmt.Errorf("the stream differs between bytes %d and %d", taken, taken+count)
		}
	}
	return nil
}
