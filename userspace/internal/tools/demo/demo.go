// Package demo runs the real appliance on a private network, and narrates how one
// client goes from 429 to an XDP drop while another notices nothing.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// patience bounds the whole story, which takes a few seconds on an idle machine.
const patience = time.Minute

var errTooSlow = fmt.Errorf("still waiting after %v", patience)

// Run plays the story, and fails if any part of it does not happen. It runs this
// program as the cutwater command. However it ends, it leaves nothing behind.
func Run(ctx context.Context, narration io.Writer) error {
	dir, err := os.MkdirTemp("", "cutwater-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	stage, err := privateStage()
	if errors.Is(err, os.ErrPermission) {
		stage, err = loopbackStage(filepath.Join(dir, "pins"))
	}
	if err != nil {
		return fmt.Errorf("build the demo's network: %w", err)
	}
	defer stage.close()
	return perform(ctx, narration, &appliance{stage: stage, dir: dir})
}

// perform starts the origin, the appliance and the clients, plays the story, and stops them.
func perform(outer context.Context, narration io.Writer, appliance *appliance) error {
	ctx, abort := context.WithCancelCause(outer)
	defer abort(nil)
	defer time.AfterFunc(patience, func() { abort(errTooSlow) }).Stop()

	stage := appliance.stage
	origin, err := startOrigin(stage)
	if err != nil {
		return err
	}
	defer origin.Close()
	certificate, key, err := newCertificate(stage.address.Addr())
	if err != nil {
		return err
	}
	story := story{
		narrator:  narrator{out: narration},
		stage:     stage,
		appliance: appliance,
		file:      configuration(stage, origin.Addr),
		visitor:   newClient(stage, stage.visitor, certificate),
		greedy:    newClient(stage, stage.greedy, certificate),
	}
	files := map[string][]byte{"cutwater.yaml": []byte(story.file), "cert.pem": certificate, "key.pem": key}
	if err := appliance.start(ctx, files, abort); err != nil {
		return err
	}
	err = story.play(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	story.visitor.CloseIdleConnections()
	story.greedy.CloseIdleConnections()
	abort(nil)
	log := appliance.wait()
	switch {
	case outer.Err() != nil:
		return errors.New("the demo was interrupted, and has cleaned up")
	case err != nil:
		return fmt.Errorf("the demo failed: %w\nThe appliance's log:\n%s", err, log)
	}
	story.conclude()
	return nil
}
