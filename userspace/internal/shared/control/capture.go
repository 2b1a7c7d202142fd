package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// capturePath is the one call whose answer is a stream of outcomes: an empty one
// once the capture has started, then one for each sample, until one with an error.
const capturePath = "/v1/capture"

func answerCapture(daemon Daemon, w http.ResponseWriter, r *http.Request) {
	encoder := json.NewEncoder(w)
	err := streamSamples(daemon, r, func(sample report.Sample) error {
		return errors.Join(encoder.Encode(outcome[report.Sample]{Reply: sample}), http.NewResponseController(w).Flush())
	})
	if r.Context().Err() != nil { // or the caller has gone, and reads nothing
		err = errors.New("the daemon has stopped; start the capture again")
	}
	_ = encoder.Encode(outcome[none]{Error: err.Error()})
}

// streamSamples returns what ended the stream.
func streamSamples(daemon Daemon, r *http.Request, send func(report.Sample) error) error {
	var reason string
	if err := json.NewDecoder(r.Body).Decode(&reason); err != nil {
		return fmt.Errorf("read the capture request: %w", err)
	}
	capture, err := daemon.Capture(r.Context(), reason)
	if err != nil {
		return err
	}
	defer capture.Close()
	for sample := (report.Sample{}); err == nil; sample, err = capture.Next() {
		if err := send(sample); err != nil {
			return err
		}
	}
	return err
}

// Capture samples the drops for a reason, or for all if it is empty, until ctx ends.
func (c *Client) Capture(ctx context.Context, reason string) (report.Capture, error) {
	request, err := json.Marshal(reason)
	if err != nil {
		return nil, err
	}
	answer, err := NewClient(ctx, c.runDir).post(capturePath, bytes.NewReader(request))
	if err != nil {
		return nil, err
	}
	capture := remoteCapture{answer, json.NewDecoder(answer)}
	if _, err := capture.Next(); err != nil {
		answer.Close()
		return nil, err
	}
	return capture, nil
}

type remoteCapture struct {
	io.Closer
	outcomes *json.Decoder
}

func (c remoteCapture) Next() (report.Sample, error) {
	var result outcome[report.Sample]
	if err := c.outcomes.Decode(&result); err != nil {
		return report.Sample{}, fmt.Errorf("read the daemon's samples: %w", err)
	}
	if result.Error != "" {
		return report.Sample{}, errors.New(result.Error)
	}
	return result.Reply, nil
}
