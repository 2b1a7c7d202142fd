package loader

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/loader/lists"
)

// Bans reads back the kernel's bans that have yet to expire, in no order.
func (d *Datapath) Bans() (bans []Ban, err error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.usable(); err != nil {
		return nil, err
	}
	entries, err := d.current.bans.entries()
	if err != nil {
		return nil, err
	}
	clock, err := readBootClock()
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		ban := Ban{entry.key.prefix(), clock.expiry(entry.value.HostUntil), clock.expiry(entry.value.ServiceUntil)}
		if !ban.Host.IsZero() || !ban.Service.IsZero() {
			bans = append(bans, ban)
		}
	}
	return bans, nil
}

// prefix undoes banKey.
func (k xdpBanKey) prefix() netip.Prefix {
	const kindBits = 32
	address, _ := binary.Append(nil, binary.NativeEndian, k.Address.Words) // its size is fixed
	return lists.Canonical(netip.PrefixFrom(netip.AddrFrom16([16]byte(address)), int(k.Length)-kindBits))
}

// expiry undoes at.
func (c bootClock) expiry(until uint64) time.Time {
	const ages = 250 * 365 * 24 * time.Hour // at stores Forever as 292 years
	switch {
	case until <= c.sinceBoot:
		return time.Time{}
	case until-c.sinceBoot > uint64(ages):
		return Forever
	}
	return c.now.Add(time.Duration(until - c.sinceBoot))
}
