package upstream

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// pulses is how often a running process wakes within a check's time.
	pulses = 16
	// minPulse is longer than a timer is late on a host with time to spare.
	minPulse = 10 * time.Millisecond
)

var (
	errOverloaded = errors.New("this host was too busy to wait for the answer")
	shortages     = []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM}
)

// isOurShortage reports whether this host lacked a descriptor, a port, memory or time, which says
// nothing of a server. Nor does a failure that another request has already reported.
func isOurShortage(err error) bool {
	lookup, _ := errors.AsType[*net.DNSError](err) // it keeps only the words of its cause
	return errors.Is(err, errOverloaded) || errors.Is(err, errRode) || lacksPorts(err) || slices.ContainsFunc(shortages, func(errno syscall.Errno) bool {
		return errors.Is(err, errno) || lookup != nil && strings.HasSuffix(lookup.Err, errno.Error())
	})
}

// lacksPorts tells the two meanings of EADDRNOTAVAIL apart. Connecting a UDP socket sends nothing and
// needs no TCP port, so it fails only if this host has no address to reach the server from.
func lacksPorts(err error) bool {
	dial, _ := errors.AsType[*net.OpError](err)
	if dial == nil || !errors.Is(dial, syscall.EADDRNOTAVAIL) {
		return false
	}
	target, isTCP := dial.Addr.(*net.TCPAddr)
	if !isTCP {
		return false
	}
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(target.AddrPort()))
	if err == nil {
		conn.Close()
	}
	return !errors.Is(err, syscall.EADDRNOTAVAIL)
}

// within runs a check under a timeout. If this process was kept from running for half of that time,
// the answer may have come unseen, and the error is errOverloaded.
func within(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	felt := make(chan int, 1)
	go func() { felt <- countPulses(ctx, timeout/pulses) }()
	err := check(ctx)
	if err != nil && !time.Now().Before(deadline) && timeout/pulses >= minPulse && <-felt < pulses/2 {
		return errOverloaded
	}
	return err
}

func countPulses(ctx context.Context, interval time.Duration) (count int) {
	for {
		select {
		case <-ctx.Done():
			return count
		case <-time.After(interval):
			count++
		}
	}
}
