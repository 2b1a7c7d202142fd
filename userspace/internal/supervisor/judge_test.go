package supervisor

import (
	"log/slog"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/ipc"
)

type banDurations []time.Duration

func (b *banDurations) AutoBan(_ netip.Addr, duration time.Duration, _, _ string) error {
	*b = append(*b, duration)
	return nil
}

func testJudge() (*judge, *banDurations) {
	made := &banDurations{}
	j := newJudge(made, slog.New(slog.DiscardHandler))
	j.follow(&config.Config{Limits: map[string]config.Limit{"strict": {Ban: time.Hour}, "mild": {}}})
	return j, made
}

var client = netip.MustParseAddr("198.18.0.9")

func TestTheEngineGetsOnlyTheBansThatAreConfigured(t *testing.T) {
	j, made := testJudge()
	j.hear(ipc.Offence{Client: client, Limit: "mild"})
	j.hear(ipc.Offence{Client: client, Limit: "invented"})
	j.hear(ipc.Offence{Limit: "strict"})
	j.hear(ipc.Offence{Client: client, Limit: "strict"})
	if !slices.Equal(*made, banDurations{time.Hour}) {
		t.Errorf("bans made: %v", *made)
	}
}

func TestTheEngineGetsBansAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, made := testJudge()
		for _, want := range []int{automaticBanBurst, automaticBanBurst + automaticBansPerSecond} {
			for range 2 * automaticBanBurst {
				j.hear(ipc.Offence{Client: client, Limit: "strict"})
			}
			if len(*made) != want {
				t.Errorf("%d bans made, want %d", len(*made), want)
			}
			time.Sleep(time.Second)
		}
	})
}
