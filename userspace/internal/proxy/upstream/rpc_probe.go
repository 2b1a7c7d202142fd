package upstream

import (
	"context"
	"fmt"

	"github.com/cutwater/cutwater/internal/rpcwire"
)

// probeRPC wants a pong, because a server that is full or stuck still accepts connections.
func (s *server) probeRPC(ctx context.Context) error {
	conn, err := s.openStream(ctx, &Call{probes: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Abort() })()
	reader := rpcwire.NewReader(conn, maxProbeBody)
	defer reader.Release()

	ping := rpcwire.Frame{ID: 1, Type: rpcwire.Ping}
	_, err = conn.Write(ping.Append(nil))
	for err == nil {
		var frame rpcwire.Frame
		if frame, err = reader.Next(); err == nil && frame.Type == rpcwire.Pong && frame.ID == ping.ID {
			return nil
		}
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return fmt.Errorf("no answer to a ping: %w", err)
}
