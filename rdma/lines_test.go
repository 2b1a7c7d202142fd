package rdma

import (
	"context"
	"net/netip"
	"testing"
	"testing/synctest"
)

func TestFullLineRefusesOnlyItsAddressAndIsForgottenWhenEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l lines
		greedy, other := netip.MustParseAddr("198.18.0.1"), netip.MustParseAddr("198.18.0.2")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		outcomes := make(chan bool, requestsPerAddress+2)
		request := func(from netip.Addr) {
			leave, ok := l.awaitTurn(ctx, from)
			if outcomes <- ok; ok {
				<-ctx.Done()
				leave()
			}
		}
		for range requestsPerAddress {
			go request(greedy)
		}
		if synctest.Wait(); len(outcomes) != turnsPerAddress {
			t.Fatalf("%d requests did not wait", len(outcomes))
		}
		for range turnsPerAddress {
			<-outcomes
		}
		go request(greedy)
		if <-outcomes {
			t.Error("a full line took a request")
		}
		go request(other)
		if !<-outcomes {
			t.Error("another address was refused")
		}
		cancel()
		if synctest.Wait(); len(l.byAddress) != 0 {
			t.Errorf("%d lines are left", len(l.byAddress))
		}
	})
}
