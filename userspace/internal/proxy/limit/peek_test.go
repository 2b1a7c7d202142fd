package limit

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"
)

func TestPeekForetellsTakeAndChangesNothing(t *testing.T) {
	dice, table, client := rand.New(rand.NewPCG(1, 2)), NewTable(1), netip.MustParseAddr("198.18.0.1")
	limits := []*Limit{ // as before and after a reload
		table.Limit(Rule{Name: "a", Requests: 10, Period: time.Second, Burst: 5}),
		table.Limit(Rule{Name: "a", Requests: 3, Period: time.Second, Burst: 2}),
	}
	var now time.Duration
	for range 1000 {
		now += time.Duration(dice.Int64N(int64(600 * time.Millisecond)))
		l, before := limits[dice.IntN(2)], table.shards[0].buckets
		l.Peek(client.Next(), now)
		remaining, wait := l.Peek(client, now)
		if table.shards[0].buckets != before || table.shards[0].keys[1] != (key{}) {
			t.Fatal("Peek changed the table")
		}
		verdict, admitted := l.Take(client, now), int64(0)
		if verdict.Wait != wait {
			t.Fatalf("Peek gave a wait of %v, and Take %v", wait, verdict.Wait)
		}
		for ; verdict.Wait == 0; verdict = l.Take(client, now) {
			admitted++
		}
		if admitted != remaining {
			t.Fatalf("Peek left room for %d, and Take admitted %d", remaining, admitted)
		}
	}
}
