package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// ErrNoDaemon means that nothing listens in the run directory, so the call had no effect.
var ErrNoDaemon = errors.New("cutwater is not running")

// Client is the Daemon in another process. It holds nothing between calls.
type Client struct {
	ctx    context.Context
	runDir string
}

// NewClient returns a client of the daemon in runDir. ctx bounds all of its calls.
func NewClient(ctx context.Context, runDir string) *Client { return &Client{ctx, runDir} }

// Unban lifts bans.
func (c *Client) Unban(r report.UnbanRequest) (report.UnbanResult, error) { return unban.send(c, r) }

// Why gives the verdict on a new connection.
func (c *Client) Why(flow report.Flow) (report.Why, error) { return why.send(c, flow) }

// WhyRequest is Why with what a request would meet.
func (c *Client) WhyRequest(q report.RequestQuestion) (report.Why, error) { return whyURL.send(c, q) }

// Stats reads the counters.
func (c *Client) Stats() (report.Stats, error) { return stats.send(c, none{}) }

// Feeds describes the feeds.
func (c *Client) Feeds() (report.Feeds, error) { return feeds.send(c, none{}) }

// RefreshFeeds reads feeds from their sources, and returns once they are enforced.
func (c *Client) RefreshFeeds(r report.RefreshRequest) (report.Feeds, error) {
	return refresh.send(c, r)
}

// Attach adds the XDP program to a NIC.
func (c *Client) Attach(nic string) (report.Interface, error) { return attach.send(c, nic) }

// Detach removes the XDP program from a NIC.
func (c *Client) Detach(nic string) error {
	_, err := detach.send(c, nic)
	return err
}

// DetachAll removes every link and pin.
func (c *Client) DetachAll() error {
	_, err := detachAll.send(c, none{})
	return err
}

// Status says what runs.
func (c *Client) Status() (report.Status, error) { return status.send(c, none{}) }

// Reload applies the configuration file, whole or not at all.
func (c *Client) Reload(r report.ReloadRequest) (report.ReloadResult, error) {
	return reload.send(c, r)
}

// ReloadUnconfirmed is a Reload that is rolled back unless Confirm follows in time.
func (c *Client) ReloadUnconfirmed(within time.Duration) (report.ReloadResult, error) {
	return tryReload.send(c, within)
}

// Confirm keeps what ReloadUnconfirmed applied.
func (c *Client) Confirm() error {
	_, err := confirm.send(c, none{})
	return err
}

// Upstreams describes the health and load of every server.
func (c *Client) Upstreams() (report.Upstreams, error) { return upstreams.send(c, none{}) }

// Balancing is the balancers' part of Upstreams, which needs no engine.
func (c *Client) Balancing() ([]report.Upstream, error) { return balancing.send(c, none{}) }

// SetDrained takes a server out, or back in.
func (c *Client) SetDrained(r report.DrainRequest) error {
	_, err := drain.send(c, r)
	return err
}

// Overview reads all that `top` shows.
func (c *Client) Overview() (report.Overview, error) { return overview.send(c, none{}) }

// Profile takes a profile of one of the daemon's processes, unless ctx ends first.
func (c *Client) Profile(ctx context.Context, r report.ProfileRequest) ([]byte, error) {
	return profile.send(NewClient(ctx, c.runDir), r)
}

// RenewCertificates orders a host's certificate now, or with no host each one, and says how that went.
func (c *Client) RenewCertificates(ctx context.Context, host string) (report.Certificates, error) {
	return renew.send(NewClient(ctx, c.runDir), host)
}

// answerTimeout keeps a script from waiting for ever on a daemon that is stuck.
const answerTimeout = 5 * time.Minute

// post sends one request on a connection of its own. The caller closes the answer.
func (c *Client) post(path string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(c.ctx, http.MethodPost, "http://cutwater"+path, body)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DialContext: c.dial, DisableKeepAlives: true, ResponseHeaderTimeout: answerTimeout}
	answer, err := transport.RoundTrip(request)
	switch {
	case errors.Is(err, os.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w: nothing listens in %s", ErrNoDaemon, c.runDir)
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("only the daemon's own user may use %s; try sudo", c.runDir)
	case err != nil:
		return nil, fmt.Errorf("no answer from the daemon in %s: %w", c.runDir, err)
	case answer.StatusCode != http.StatusOK:
		answer.Body.Close()
		return nil, fmt.Errorf("the daemon in %s answered %q to %s; is it an older version?", c.runDir, answer.Status, path)
	}
	return answer.Body, nil
}

func (c *Client) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return withAddress(c.runDir, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}
