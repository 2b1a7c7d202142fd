package engine

import (
	"time"

	"github.com/cutwater/cutwater/internal/clock"
)

// ArrivedBy is what stream.ArrivedBy asks for. The first to ask after a receive reads the clock for all
// of the worker's connections.
func (c *connContext) ArrivedBy() time.Time {
	conn := (*Conn)(c)
	conn.lock()
	defer conn.unlock()
	if conn.worker.arrivedBy == 0 {
		conn.worker.arrivedBy = clock.Now()
	}
	return conn.worker.arrivedBy.Time()
}
