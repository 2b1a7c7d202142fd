package loader

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/loader/lists"
)

// Forever is the expiry of a ban that lasts until it is lifted.
var Forever = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// ErrBansFull means that some new prefixes found no room.
var ErrBansFull = errors.New("the kernel's ban table is full: lift some bans, or raise firewall.max_bans")

// Ban says until when packets from a prefix are dropped, in each scope. The zero
// time, like any in the past, is no ban.
type Ban struct {
	Prefix  netip.Prefix
	Host    time.Time // every packet
	Service time.Time // only packets for the policy's Services
}

// SetBans writes each prefix's two expiries over any that it had, and removes a
// prefix that has neither. They are enforced when it returns. An expired ban
// stops dropping by itself, but holds its place until it is removed.
//
// Nothing is ever evicted. Removals come first; new prefixes then take the free
// places in order, and the error is ErrBansFull if any are left over.
func (d *Datapath) SetBans(bans []Ban) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.usable(); err != nil {
		return err
	}
	entries, err := banEntries(bans)
	if err != nil {
		return err
	}
	return d.current.bans.set(entries)
}

// ReplaceBans is SetBans that also removes every other prefix. A ban that stays
// is enforced throughout. Over outdated pins, the bans wait for Apply.
func (d *Datapath) ReplaceBans(bans []Ban) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	entries, err := banEntries(bans)
	if err != nil {
		return err
	}
	if err = d.usable(); errors.Is(err, ErrOutdated) {
		d.staged = slices.Clone(bans)
		return nil
	} else if err != nil {
		return err
	}
	return d.current.bans.replace(entries)
}

// RetainBans removes the bans on the canonical prefixes that are not wanted. Followed by SetBans on
// a few at a time, it does the work of ReplaceBans with no copy of them all, but not over outdated pins.
func (d *Datapath) RetainBans(wanted func(netip.Prefix) bool) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.usable(); err != nil {
		return err
	}
	return d.current.bans.retain(func(key xdpBanKey) bool { return wanted(key.prefix()) })
}

// banEntry is a ban in the kernel's form.
type banEntry struct {
	key   xdpBanKey
	value xdpBan
}

func (e banEntry) lifted() bool { return e.value.HostUntil == 0 && e.value.ServiceUntil == 0 }

// banEntries converts the bans. Of two for one prefix, the later wins.
func banEntries(bans []Ban) ([]banEntry, error) {
	clock, err := readBootClock()
	if err != nil {
		return nil, err
	}
	entries := make([]banEntry, 0, len(bans))
	positions := make(map[xdpBanKey]int, len(bans))
	for i, ban := range bans {
		if !ban.Prefix.IsValid() {
			return nil, fmt.Errorf("ban %d of %d has no valid prefix", i+1, len(bans))
		}
		key := banKey(lists.Canonical(ban.Prefix))
		entry := banEntry{key, xdpBan{HostUntil: clock.at(ban.Host), ServiceUntil: clock.at(ban.Service), Length: key.Length}}
		if position, repeated := positions[key]; repeated {
			entries[position] = entry
			continue
		}
		positions[key] = len(entries)
		entries = append(entries, entry)
	}
	return entries, nil
}

func banKey(prefix netip.Prefix) xdpBanKey {
	const kindBits, mappedBits = 32, 96
	key := xdpBanKey{Length: uint32(kindBits + prefix.Bits()), Address: kernelAddress(prefix.Addr())}
	switch {
	case prefix.Addr().Is4() && prefix.IsSingleIP():
		key.Kind, key.Length = xdpBanKindBAN_IPV4ADDRESS, key.Length+mappedBits
	case prefix.Addr().Is4():
		key.Kind, key.Length = xdpBanKindBAN_IPV4RANGE, key.Length+mappedBits
	case prefix.IsSingleIP():
		key.Kind = xdpBanKindBAN_IPV6ADDRESS
	case prefix.Bits() == 64:
		key.Kind = xdpBanKindBAN_IPV6SUBNET
	default:
		key.Kind = xdpBanKindBAN_IPV6RANGE
	}
	return key
}

// bootClock is one moment on both Go's clock and the program's.
type bootClock struct {
	now       time.Time
	sinceBoot uint64
}

func readBootClock() (bootClock, error) {
	var boot unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &boot); err != nil {
		return bootClock{}, fmt.Errorf("read the time since boot: %w", err)
	}
	return bootClock{time.Now(), uint64(boot.Nano())}, nil
}

// at returns 0 for the past. Sub stops at 292 years, so Forever cannot overflow.
func (c bootClock) at(expiry time.Time) uint64 {
	if left := expiry.Sub(c.now); left > 0 {
		return c.sinceBoot + uint64(left)
	}
	return 0
}
