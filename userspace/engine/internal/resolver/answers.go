package resolver

import (
	"net/netip"
	"slices"
	"time"
)

// maxPassedOn bounds the addresses of one name that leave the cache, so that all names fit one message.
const maxPassedOn = 32

// An Answer is the last addresses that a host was known to have.
type Answer struct {
	Host      string
	Addresses []netip.Addr
	Overdue   time.Duration // since it expired
}

// Answers returns what another cache needs to go on from this one.
func (c *Cache) Answers() (answers []Answer) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for host, e := range c.entries {
		if len(e.addresses) > 0 {
			answers = append(answers, Answer{host, slices.Clone(e.addresses[:min(len(e.addresses), maxPassedOn)]), c.now().Sub(e.expires)})
		}
	}
	return answers
}

// Remember takes another cache's answer, unless this one has its own. It counts as expired, so its
// first use asks again.
func (c *Cache) Remember(answer Answer) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(answer.Addresses) == 0 || c.entries[answer.Host] != nil {
		return
	}
	if e, err := c.entry(answer.Host); err == nil {
		e.addresses, e.expires = slices.Clone(answer.Addresses), c.now().Add(-max(answer.Overdue, 0))
	}
}
