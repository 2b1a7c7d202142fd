package config

import (
	"fmt"
	"time"

	"github.com/cutwater/cutwater/internal/capacity"
)

const (
	maxBusyPoll = time.Second
	// leastMemory is a few times what an idle engine takes.
	leastMemory = 32 << 20
)

func decodeEngine(n *node) Engine {
	engine := Engine{Driver: "auto", StopTimeout: 30 * time.Second, DrainTimeout: time.Hour}
	s := n.section()
	read(s.get("workers"), &engine.Workers, between(1, capacity.Workers))
	read(s.get("driver"), &engine.Driver, oneOf("auto", "io_uring", "epoll"))
	read(s.get("user"), &engine.User, parseName)
	read(s.get("memory"), &engine.Memory, parseMemory)
	read(s.get("busy_poll"), &engine.BusyPoll, parseBusyPoll)
	read(s.get("stop_timeout"), &engine.StopTimeout, parseTimeout)
	read(s.get("drain_timeout"), &engine.DrainTimeout, parseTimeout)
	s.finish()
	return engine
}

func parseBusyPoll(text string) (time.Duration, error) {
	if text == "none" {
		return 0, nil
	}
	spin, err := ParseDuration(text)
	if spin > maxBusyPoll {
		return 0, fmt.Errorf("%s is more than %v; a usual value is 50us", quote(text), maxBusyPoll)
	}
	return spin, err
}

func parseMemory(text string) (int64, error) {
	size, err := parseSize(text)
	if err == nil && size < leastMemory {
		return 0, fmt.Errorf("%s is less than 32MiB; leave the key out for half of the memory that there is", quote(text))
	}
	return size, err
}
