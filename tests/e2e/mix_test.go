package e2e_test

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// The mixed load's listeners.
const (
	mixPlain  = 80
	mixSecure = 443
	mixRPC    = 9000
	mixTCP    = 9001
)

// A mix is the mixed load: POSTs on lasting and on new connections, and open streams of each protocol,
// through XDP. Every message has a number of its own, is sent once, and must come back unchanged.
type mix struct {
	edge
	t           *testing.T
	certificate rig.Certificate
	origins     *mixOrigins

	numbers  atomic.Int64 // the last that was given out
	posts    atomic.Int64 // how many were sent
	sentAway atomic.Int64 // how often a lasting connection was asked to leave
	stops    []func()
}

func newMix(t *testing.T) *mix {
	e := newEdge(t, ipv4)
	return &mix{edge: e, t: t, certificate: rig.NewCertificate(t), origins: newMixOrigins(t, e.server)}
}

// configuration ends with its list of listeners, so that more can follow.
func (m *mix) configuration(driver string, workers, origin int) string {
	return fmt.Sprintf("interfaces: [{name: lab0, mode: native}]\nengine: {driver: %s, workers: %d}\nlisteners:\n", driver, workers) +
		m.listeners(0, origin, time.Minute)
}

// listeners serves every protocol, so many ports above the usual ones.
func (m *mix) listeners(above, origin int, timeout time.Duration) string {
	return fmt.Sprintf(`
  - address: ":%[1]d"
    timeouts: {header: %[10]v, idle: %[10]v}
    routes: [{proxy: "http://%[6]s", timeouts: {stall: %[10]v}}]
  - address: ":%[2]d"
    tls: %[5]s
    timeouts: {header: %[10]v, idle: %[10]v}
    routes:
      - {path: /grpc.testing.TestService/, proxy: "h2c://%[7]s", timeouts: {stall: %[10]v}}
      - {proxy: "http://%[6]s", timeouts: {stall: %[10]v}}
  - {address: ":%[3]d", protocol: rpc, timeouts: {header: %[10]v}, routes: [{proxy: "rpc://%[8]s"}]}
  - {address: ":%[4]d", protocol: tcp, routes: [{proxy: "tcp://%[9]s", timeouts: {stall: %[10]v}}]}
`, mixPlain+above, mixSecure+above, mixRPC+above, mixTCP+above,
		m.certificate.YAML(), m.origins.web[origin], m.origins.grpc, m.origins.rpc, m.origins.tcp, timeout)
}

// start returns once each kind of client has had an answer.
func (m *mix) start() {
	m.t.Helper()
	for _, client := range postClients {
		m.keepPosting(client)
		m.every(10*time.Millisecond, func() error {
			c, err := m.call(client)
			if err != nil {
				return err
			}
			defer c.Close()
			// On HTTP/2 a GOAWAY may come before the first request.
			if err := c.exchange(); !errors.Is(err, errSentAway) {
				return err
			}
			m.sentAway.Add(1)
			return nil
		})
	}
	m.openStreams()
}

// keepPosting changes its connection only when the server asks it to.
func (m *mix) keepPosting(client mixClient) {
	m.t.Helper()
	c, err := m.call(client)
	must.Succeed(m.t, err)
	m.every(time.Millisecond, func() error {
		if err := c.exchange(); !errors.Is(err, errSentAway) {
			return err
		}
		m.sentAway.Add(1)
		next, err := m.call(client)
		if err == nil {
			c.Close()
			c = next
		}
		return err
	})
	m.stops = append(m.stops, func() { c.Close() })
}

// openStreams adds a stream of each protocol, which must last until stop.
func (m *mix) openStreams() {
	m.t.Helper()
	for _, client := range streamClients {
		c, err := m.call(client)
		must.Succeed(m.t, err)
		m.every(10*time.Millisecond, c.exchange)
		m.stops = append(m.stops, func() { c.Close() })
	}
}

func (m *mix) every(pause time.Duration, work func() error) {
	m.t.Helper()
	m.stops = append(m.stops, repeatEvery(m.t, pause, work))
}

// stop gives each client one more turn, and closes its connection.
func (m *mix) stop() {
	m.t.Helper()
	for _, stop := range m.stops {
		stop()
	}
	m.stops = nil
	if sent, arrived := m.posts.Load(), m.origins.posts.Load(); arrived != sent {
		m.t.Errorf("%d POSTs reached the origins, of %d sent", arrived, sent)
	}
	m.t.Logf("%d messages so far, %d of them POSTs", m.numbers.Load(), m.posts.Load())
}

// A mixCall is one client's connection. Its opener closes it.
type mixCall struct {
	net.Conn
	mix  *mix
	name string
	echo echo
}

func (m *mix) call(client mixClient) (*mixCall, error) {
	conn, err := m.client.Dial(m.port(client.port), rig.Patience)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", client.name, err)
	}
	c := &mixCall{Conn: conn, mix: m, name: client.name}
	defer c.limitWait().Stop()
	if c.echo, err = client.begin(m, conn); err != nil {
		conn.Close()
		return nil, fmt.Errorf("%s: %w", client.name, err)
	}
	return c, nil
}

// limitWait is no deadline, since some clients set their own.
func (c *mixCall) limitWait() *time.Timer { return time.AfterFunc(rig.Patience, func() { c.Close() }) }

// exchange sends the next message. Sizes go up to 33 KB, which is several TLS records and HTTP/2 frames.
func (c *mixCall) exchange() error {
	defer c.limitWait().Stop()
	number := c.mix.numbers.Add(1)
	text := strings.Repeat(fmt.Sprintf("%08d", number), 1<<(number%13))
	back, err := c.echo(text)
	if err == nil && back != text {
		err = fmt.Errorf("%d bytes came back for %d, beginning %.40q", len(back), len(text), back)
	}
	if err != nil {
		return fmt.Errorf("%s, message %d: %w", c.name, number, err)
	}
	return nil
}
