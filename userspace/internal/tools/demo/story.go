package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// story is the cast. Each scene checks what it tells.
type story struct {
	narrator
	stage           *stage
	appliance       *appliance
	file            string // the appliance's configuration
	visitor, greedy client
}

func (s *story) play(ctx context.Context) error {
	for _, scene := range []func(context.Context) error{s.start, s.visit, s.flood, s.shutOut, s.visitAgain, s.count} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) start(ctx context.Context) error {
	if s.stage.filtersPackets() {
		fmt.Fprintln(s.out, "Two private network namespaces share one cable: the appliance and an origin\nserver in one, two clients in the other. This machine's network is not touched.")
	} else {
		fmt.Fprintln(s.out, "Network namespaces and XDP need root, so this runs on loopback and the engine\nenforces the ban. `sudo cutwater demo` shows the rest.")
	}
	s.scene("The appliance starts with this file.")
	s.say("%s\n", s.file)
	return s.quote(ctx, "status", "--wait", "30s")
}

func (s *story) visit(ctx context.Context) error {
	s.scene("A visitor at %s asks for a page.", s.visitor.address)
	return s.serveVisitor(ctx)
}

func (s *story) flood(ctx context.Context) error {
	s.scene("A greedy client at %s posts as fast as it can.", s.greedy.address)
	var statuses []string
	for refused := 0; refused < banAfter; {
		status, _, err := s.greedy.ask(ctx, http.MethodPost) // net/http would retry a GET that the ban cuts off
		switch {
		case err != nil && refused == banAfter-1:
			statuses = append(statuses, "(cut off)") // the ban outran the last reply
			refused++
			continue
		case err != nil:
			return fmt.Errorf("after %v: %w", statuses, err)
		case status == http.StatusTooManyRequests:
			refused++
		case status != http.StatusOK || len(statuses) > 3*allowance:
			return fmt.Errorf("the greedy client got %v and %d, not 200 and then 429", statuses, status)
		}
		statuses = append(statuses, fmt.Sprint(status))
	}
	s.say("%s\n\nAt refusal number %d the engine asks for a ban.\n\n", strings.Join(statuses, " "), banAfter)
	if err := s.awaitBan(ctx); err != nil {
		return err
	}
	return s.quote(ctx, "why", s.greedy.address.String())
}

func (s *story) awaitBan(ctx context.Context) error {
	for range 1000 {
		why, err := s.appliance.client(ctx).Why(report.Flow{Source: s.greedy.address})
		if err != nil || (why.Verdict == report.VerdictDrop && why.Reason == report.ReasonBan) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.New("the greedy client was not banned")
}

// shutOut has the greedy client connect, and finds its attempts in the counters.
func (s *story) shutOut(ctx context.Context) error {
	const attempts = 3
	s.scene("The greedy client tries new connections.")
	s.greedy.CloseIdleConnections()
	before, err := s.appliance.client(ctx).Stats()
	if err != nil {
		return err
	}
	for range attempts {
		outcome, err := s.knock(ctx)
		if err != nil {
			return err
		}
		s.say("connect to %s: %s", s.stage.address, outcome)
	}
	after, err := s.appliance.client(ctx).Stats()
	if err != nil {
		return err
	}
	if before.Connections == nil || after.Connections == nil {
		return errors.New("the engine has stopped")
	}
	dropped := after.Drops[report.ReasonBan] - before.Drops[report.ReasonBan]
	accepted := after.Connections.Accepted - before.Connections.Accepted
	denied := after.Connections.Denied - before.Connections.Denied
	switch {
	case s.stage.filtersPackets() && dropped > 0 && accepted == 0:
		s.say("\nXDP dropped %d packets in the driver, and the engine saw %d new connections.", dropped, accepted)
	case !s.stage.filtersPackets() && denied >= attempts:
		s.say("\nThe engine closed %d connections at accept. XDP would have dropped their packets.", denied)
	default:
		return fmt.Errorf("%d attempts to connect left %d packets dropped, %d connections accepted and %d denied", attempts, dropped, accepted, denied)
	}
	return nil
}

// knock connects as the greedy client, which must meet silence from XDP or a
// close from the engine.
func (s *story) knock(ctx context.Context) (outcome string, err error) {
	wait := 5 * time.Second
	if s.stage.filtersPackets() {
		wait = 300 * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	conn, err := s.stage.dial(ctx, s.greedy.address)
	if err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(wait))
		_, err = conn.Read(make([]byte, 1))
	}
	switch {
	case s.stage.filtersPackets() && conn == nil && os.IsTimeout(err):
		return fmt.Sprintf("no answer in %v", wait), nil
	case !s.stage.filtersPackets() && err != nil && !os.IsTimeout(err):
		return "closed before any TLS", nil
	}
	return "", errors.Join(errors.New("the banned client was not shut out"), err)
}

func (s *story) visitAgain(ctx context.Context) error {
	s.scene("The visitor notices nothing, on its old connection or on a new one.")
	if err := s.serveVisitor(ctx); err != nil {
		return err
	}
	s.visitor.CloseIdleConnections()
	return s.serveVisitor(ctx)
}

func (s *story) count(ctx context.Context) error {
	s.scene("The counters tell the same story.")
	return s.quote(ctx, "stats")
}

func (s *story) conclude() {
	fmt.Fprintln(s.out, "\nAll of it has been removed again.")
	if !s.stage.filtersPackets() {
		fmt.Fprintln(s.out, "Not shown without root: the XDP program, its drops and its maps.")
	}
}

func (s *story) serveVisitor(ctx context.Context) error {
	status, body, err := s.visitor.ask(ctx, http.MethodGet)
	if err != nil {
		return fmt.Errorf("the visitor was not served: %w", err)
	}
	if status != http.StatusOK || body != greeting(s.visitor.address.String()) {
		return fmt.Errorf("the visitor got %d %q, not the origin's page", status, body)
	}
	s.say("GET %s: %d %q", s.visitor.url, status, body)
	return nil
}

// quote runs a cutwater command and shows it with its output.
func (s *story) quote(ctx context.Context, arguments ...string) error {
	output, err := s.appliance.show(ctx, arguments...)
	if err == nil {
		s.say("$ cutwater %s\n%s", strings.Join(arguments, " "), output)
	}
	return err
}
