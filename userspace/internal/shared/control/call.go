package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// call is the path of one kind of call, typed by what goes each way.
type call[Request, Reply any] string

// none stands for a request or a reply that carries nothing.
type none struct{}

// outcome is the body of every answer.
type outcome[Reply any] struct {
	Reply    Reply         `json:"reply,omitzero"`
	Error    string        `json:"error,omitempty"`
	Problems config.Errors `json:"problems,omitempty"`
}

// answers holds the daemon's side of each call by path. Only define writes it,
// while the package initialises.
var answers = map[string]func(Daemon, http.ResponseWriter, *http.Request){banPath: answerBan, bansPath: answerBans}

// define makes a method of the daemon callable.
func define[Request, Reply any](name string, method func(Daemon, Request) (Reply, error)) call[Request, Reply] {
	return defineLong(name, func(daemon Daemon, _ context.Context, request Request) (Reply, error) { return method(daemon, request) })
}

// defineLong is define for a method that gives up when the caller leaves or the server closes.
func defineLong[Request, Reply any](name string, method func(Daemon, context.Context, Request) (Reply, error)) call[Request, Reply] {
	path := "/v1/" + name
	answers[path] = func(daemon Daemon, w http.ResponseWriter, r *http.Request) {
		var request Request
		var result outcome[Reply]
		err := json.NewDecoder(r.Body).Decode(&request)
		if err != nil {
			err = fmt.Errorf("read the %s request: %w", name, err)
		} else {
			result.Reply, err = method(daemon, r.Context(), request)
		}
		if err != nil {
			result = outcome[Reply]{Error: err.Error()}
			result.Problems, _ = errors.AsType[config.Errors](err)
		}
		_ = json.NewEncoder(w).Encode(result) // the caller notices an answer that is cut short
	}
	return call[Request, Reply](path)
}

// query adapts a method that takes no request.
func query[Reply any](method func(Daemon) (Reply, error)) func(Daemon, none) (Reply, error) {
	return func(daemon Daemon, _ none) (Reply, error) { return method(daemon) }
}

// send makes the call and waits for its outcome.
func (path call[Request, Reply]) send(client *Client, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	if len(body) > maxRequest {
		return reply, errTooLarge
	}
	answer, err := client.post(string(path), bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	defer answer.Close()
	return readOutcome[Reply](answer)
}

func readOutcome[Reply any](answer io.Reader) (reply Reply, err error) {
	var result outcome[Reply]
	switch err := json.NewDecoder(answer).Decode(&result); {
	case err != nil:
		return reply, fmt.Errorf("read the daemon's answer: %w", err)
	case len(result.Problems) > 0:
		return reply, result.Problems
	case result.Error != "":
		return reply, errors.New(result.Error)
	}
	return result.Reply, nil
}
