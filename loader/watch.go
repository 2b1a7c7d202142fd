package loader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"

	"golang.org/x/sys/unix"
)

// Watch attaches again to each filtered interface that goes and comes back,
// until ctx ends, when it returns nil. It calls report, on its own goroutine and
// with no lock held, when an interface goes, returns, or cannot be attached.
// It also keeps SYN cookies to the addresses that the host has.
// It also keeps rules with the interfaces that they name.
func (d *Datapath) Watch(ctx context.Context, report func(Attachment, error)) error {
	events, err := subscribeToLinks()
	if err != nil {
		return fmt.Errorf("watch the network interfaces: %w", err)
	}
	defer events.Close()
	defer context.AfterFunc(ctx, func() { events.Close() })()

	var reported map[string]string
	for {
		previous := reported
		reported = map[string]string{}
		for _, change := range d.reattach() {
			state := fmt.Sprint(change.attachment, change.err)
			if change.err != nil || change.attachment.Gone {
				reported[change.attachment.Name] = state
			}
			if state != previous[change.attachment.Name] {
				report(change.attachment, change.err)
			}
		}
		// An event is only a cue to look, so its content and lost ones do not matter.
		_, err := events.Read(make([]byte, 1))
		if ctx.Err() != nil {
			return nil
		}
		if err != nil && !errors.Is(err, unix.ENOBUFS) {
			return fmt.Errorf("watch the network interfaces: %w", err)
		}
	}
}

func subscribeToLinks() (*os.File, error) {
	return subscribe(unix.NETLINK_ROUTE, unix.RTMGRP_LINK|unix.RTMGRP_IPV4_IFADDR|unix.RTMGRP_IPV6_IFADDR)
}

// NotifyOfLinks puts a token into changed whenever an interface or an address comes, goes or
// changes, until ctx ends. It does not block, and no change after its return is missed.
func NotifyOfLinks(ctx context.Context, changed chan<- struct{}) error {
	events, err := subscribeToLinks()
	if err != nil {
		return fmt.Errorf("watch the network interfaces: %w", err)
	}
	context.AfterFunc(ctx, func() { events.Close() })
	go relay(events, changed)
	return nil
}

type change struct {
	attachment Attachment
	err        error
}

// reattach deals with each name that no longer leads to the interface filtered.
func (d *Datapath) reattach() (changes []change) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.usable() == nil {
		if err := d.followInterfaces(d.current); err != nil {
			changes = append(changes, change{err: err})
		}
	}
	defer d.refreshCookies()
	for name, known := range maps.Clone(d.nics) { // attaching may move names
		index, err := interfaceIndex(name)
		if errors.Is(err, ErrNoInterface) {
			if known.index() == 0 { // otherwise it was renamed, and is still filtered
				changes = append(changes, change{attachment: known.describe()})
			}
			continue
		}
		if index != 0 && index == known.index() {
			continue
		}
		if attached, err := d.attach(name, known.wanted); err != nil {
			changes = append(changes, change{known.describe(), fmt.Errorf("attach to %q again: %w", name, err)})
		} else {
			changes = append(changes, change{attachment: attached.describe()})
		}
	}
	return changes
}
