package budget

import (
	"net/netip"
	"testing"
)

type fixed struct{ memory, sheds int }

func (f *fixed) Holding() Holding { return Holding{Memory: f.memory} }
func (f *fixed) Shed()            { f.sheds++ }

func TestSheddingSparesWhoeverHasTakenTheLineSince(t *testing.T) {
	var b Budget
	client, first, second := netip.MustParseAddr("198.18.0.1"), &fixed{memory: 1}, &fixed{memory: 2}
	ticket := b.Open(70, client, first)
	stale := b.ledger.appendTo(nil)
	ticket.Close()
	stale[0].Shed()
	defer b.Open(70, client, second).Close()
	stale[0].Shed()

	census := b.ledger.appendTo(nil)
	if first.sheds+second.sheds > 0 || len(census) != 1 || census[0].Memory != 2 || census[0].Client != client || census[0].Leaving {
		t.Fatalf("got %+v, after %d and %d sheds", census, first.sheds, second.sheds)
	}
	if census[0].Shed(); second.sheds != 1 {
		t.Errorf("got %d sheds", second.sheds)
	}
}

func TestATicketAllocatesNothing(t *testing.T) {
	b, holder := new(Budget), new(fixed)
	if n := testing.AllocsPerRun(100, func() { b.Open(1, netip.Addr{}, holder).Close() }); n > 0 {
		t.Errorf("got %v allocations", n)
	}
}
