package budget

import (
	"net/netip"
	"testing"
	"time"
)

func TestAClientThatGaveWayIsServedWithinItsShare(t *testing.T) {
	b, now := new(Budget), time.Now()
	heavy, light := netip.MustParseAddr("198.18.0.1"), netip.MustParseAddr("198.18.0.2")
	var tickets []Ticket
	for range 5 {
		tickets = append(tickets, b.Open(0, heavy, new(fixed)))
	}
	census := append(b.AppendHolders(nil), Entry{Client: heavy, Connection: true}, Entry{Client: heavy, Connection: true, Leaving: true})
	census[0].Leaving, census[1].Leaving = true, true
	b.holdToShares(census, []*Entry{&census[0], &census[1], &census[6]}, now)

	open := func(client netip.Addr) bool {
		ticket := b.Open(0, client, new(fixed))
		admitted := b.Admits(client)
		if !admitted {
			ticket.Close()
		}
		return admitted
	}
	want := func(when string, holder, connection bool) {
		t.Helper()
		if open(heavy) != holder || b.Connect(heavy) != connection || !open(light) || !b.Connect(light) || !b.AdmitsMore(light) {
			t.Errorf("%s: want a holder %v, a connection %v, and all for the light client", when, holder, connection)
		}
	}
	want("before the chosen have gone", false, false)
	tickets[0].Close()
	tickets[1].Close()
	b.Disconnect(heavy)
	want("once they have", true, false)
	want("with its share in use", false, false)
	tickets[2].Close()
	b.Disconnect(heavy)
	want("after one of each has ended", true, true)

	if b.holdToShares(nil, nil, now.Add(meanHold/3)); b.AdmitsMore(heavy) || b.refused.Load() != 6 {
		t.Errorf("the share has ended early, or %d were refused", b.refused.Load())
	}
	b.holdToShares(nil, nil, now.Add(2*meanHold))
	want("afterwards", true, true)
}

func TestConnectionsThatOnlyLingerLeaveTheirClientAShare(t *testing.T) {
	b, client := new(Budget), netip.MustParseAddr("198.18.0.1")
	lingering := Entry{Client: client, Connection: true, Lingering: true}
	census := []Entry{lingering, lingering, lingering}
	census[0].Leaving, census[1].Leaving = true, true
	b.holdToShares(census, []*Entry{&census[0], &census[1]}, time.Now())
	if first, second := b.Connect(client), b.Connect(client); !first || second {
		t.Errorf("the first connection is admitted: %v, and the second: %v", first, second)
	}
}

func TestWhatEndsDuringACensusIsGivenBack(t *testing.T) {
	b, client := new(Budget), netip.MustParseAddr("198.18.0.1")
	gone := Entry{Client: client, Leaving: true}
	census := []Entry{gone, gone, {Client: client, Connection: true}}
	b.holdToShares(census, []*Entry{&census[0], &census[1]}, time.Now())
	if b.Connect(client) {
		t.Fatal("the share has room before any recount")
	}
	(&Keeper{budget: b, process: noConnections{}}).relieve(0, false, false)
	defer b.Open(0, client, new(fixed)).Close()
	if !b.Connect(client) || !b.Admits(client) {
		t.Error("a client that holds nothing is refused")
	}
	b.recount(append(b.AppendHolders(nil), Entry{Client: client, Connection: true}))
	if b.Connect(client) {
		t.Error("a recount has enlarged the share")
	}
}
