package supervisor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/explain"
)

// Why adds to the firewall's verdict the routes' limits that have just refused the source.
func (s *supervisor) Why(flow report.Flow) (report.Why, error) {
	why, err := s.Firewall.Why(flow)
	engine := s.engine.Load()
	if err != nil || why.Verdict != report.VerdictPass || engine == nil {
		return why, err
	}
	event, _ := engine.call(ipc.Command{OverLimit: true}, reportTimeout) // the verdict holds without an engine
	for _, over := range event.OverLimit {
		if over.Reason == report.ReasonRequests && over.Source.Contains(why.Address) {
			why.Notes = append(why.Notes, fmt.Sprintf("a route's limit, %q, has just refused it; give --url to see what a request would meet", over.Limit))
		}
	}
	return why, nil
}

// WhyRequest has the serving engine explain a request.
func (s *supervisor) WhyRequest(question report.RequestQuestion) (report.Why, error) {
	current, engine := s.current.Load(), s.engine.Load()
	if current == nil || engine == nil {
		return report.Why{}, errors.New("no engine serves yet; try again once `cutwater status` is ready")
	}
	router := func(inquiry ipc.Inquiry) (ipc.Explanation, error) {
		if !current.serves(inquiry.Listener) {
			return ipc.Explanation{}, fmt.Errorf("the listener %q does not accept; `cutwater status` says why, and -c FILE explains its routes", inquiry.Listener)
		}
		return engine.explain(inquiry)
	}
	return explain.Edge{Config: current.written, Firewall: s.Firewall.Why, Router: router}.Why(question)
}

// serves reports whether any address of the named listener accepts.
func (d *deployment) serves(name string) bool {
	return slices.ContainsFunc(d.config.Listeners, func(l config.Listener) bool {
		return l.Name == name && slices.ContainsFunc(l.Addresses, func(a config.Address) bool { return d.waiting[a] == nil })
	})
}

func (p *engineProcess) explain(inquiry ipc.Inquiry) (ipc.Explanation, error) {
	event, err := p.call(ipc.Command{Explain: &inquiry}, ipc.InquiryTime+reportTimeout)
	if err == nil && event.Explanation == nil {
		err = errors.New("the engine is being replaced")
	}
	if err != nil {
		return ipc.Explanation{}, fmt.Errorf("%w; try again once `cutwater status` is ready", err)
	}
	return *event.Explanation, nil
}
