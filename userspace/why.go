package userspace

import (
	"context"
	"errors"
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy"
	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/explain"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/firewall"
)

type (
	// RequestQuestion is an HTTP request to ask about. Its URL fills in what its Flow leaves open.
	RequestQuestion = report.RequestQuestion
	// Request is what an HTTP request would meet.
	Request = report.Request
)

// CheckRequest says what, if anything, is malformed in a question's URL, method or headers.
func CheckRequest(question RequestQuestion) error { return explain.Check(question) }

// WhyRequest is Why with what a request would meet in the running daemon. It charges no limit,
// counts and logs nothing, and contacts no server.
func (a Appliance) WhyRequest(ctx context.Context, question RequestQuestion) (Why, error) {
	why, err := askDaemon(ctx, a, func(d control.Daemon) (Why, error) { return d.WhyRequest(question) })
	if errors.Is(err, control.ErrNoDaemon) {
		err = fmt.Errorf("%w; -c FILE needs no daemon", err)
	}
	return why, err
}

// WhyByFile answers by a configuration file alone, and so knows neither bans nor the state of limits.
// A question with no URL is only about its flow.
func WhyByFile(ctx context.Context, file string, question RequestQuestion) (why Why, err error) {
	loaded, err := config.Load(file, config.Options{})
	if err != nil {
		return why, err
	}
	dry, err := firewall.OpenDry(loaded)
	if err != nil {
		return why, err
	}
	defer dry.Close()
	router := func(inquiry ipc.Inquiry) (ipc.Explanation, error) {
		// Routes do without most of the files, such as a key that only root may read.
		secrets, unread := loaded.CompleteSecrets(nil)
		table, roles := dry.Lists()
		explained, err := proxy.Explain(ctx, loaded, secrets, table, roles, inquiry)
		if unread != nil && err != nil {
			return explained, unread
		}
		if unread != nil {
			explained.Notes = append(explained.Notes, "some of the files that it names cannot be used; `cutwater check` lists them")
		}
		return explained, err
	}
	if question.URL == "" {
		why, err = dry.Why(question.Flow)
	} else {
		why, err = explain.Edge{Config: loaded, Firewall: dry.Why, Router: router}.Why(question)
	}
	why.Notes = append(why.Notes, "this goes by the file alone: bans, the state of limits and feeds from URLs are unknown")
	return why, err
}
