package stream

import (
	"context"
	"time"
)

// ArrivedBy returns a time by which all that a connection has read so far had arrived, given its context.
// Connections whose input came in one batch get the same time, and so can share what was learnt after it.
func ArrivedBy(ctx context.Context) time.Time {
	if batched, ok := ctx.(interface{ ArrivedBy() time.Time }); ok {
		return batched.ArrivedBy()
	}
	return time.Now()
}
