package supervisor

import (
	"log/slog"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

type recordedBans struct {
	bans  []time.Duration
	marks []time.Time
	stuck chan struct{} // if set, a mark waits until it closes
}

func (s *recordedBans) AutoBan(_ netip.Addr, duration time.Duration, _, _ string) error {
	s.bans = append(s.bans, duration)
	return nil
}

func (s *recordedBans) Mark(_ netip.Addr, _ string, until time.Time) error {
	if s.stuck != nil {
		<-s.stuck
	}
	s.marks = append(s.marks, until)
	return nil
}

func testAutoBanner() (*autoBanner, *recordedBans) {
	made := &recordedBans{}
	j := newAutoBanner(made, slog.New(slog.DiscardHandler))
	j.follow(&config.Config{
		Limits:   map[string]config.Limit{"strict": {Ban: time.Hour}, "mild": {}},
		Firewall: config.Firewall{Limits: []config.SourceLimit{{Name: "web", Connections: 5, Ban: time.Minute}, {Name: "dns"}}, Abuse: config.Abuse{Ban: time.Second}},
	})
	return j, made
}

var client = netip.MustParseAddr("198.18.0.9")

func TestTheEngineGetsOnlyTheBansThatAreConfigured(t *testing.T) {
	j, made := testAutoBanner()
	handle := j.listen(t.Context().Done())
	for _, offence := range []ipc.Offence{
		{Client: client, Limit: "mild"},
		{Client: client, Limit: "invented"},
		{Client: client, Limit: "web"},
		{Client: client, Limit: "strict", Firewall: true},
		{Limit: "strict"},
		{Client: client, Limit: "strict"},
		{Client: client, Limit: "web", Firewall: true},
		{Client: client, Abuse: "invented"},
		{Client: client, Abuse: "slow_headers"},
	} {
		handle(ipc.Event{Offence: &offence})
	}
	if !slices.Equal(made.bans, []time.Duration{time.Hour, time.Minute, time.Second}) {
		t.Errorf("bans made: %v", made.bans)
	}
	if got := j.losses(); got != (report.Losses{Bans: report.Loss{Refused: 6}}) {
		t.Errorf("lost: %+v", got)
	}
}

func TestMarksExpireAndNeedAConnectionLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, made := testAutoBanner()
		handle := j.listen(t.Context().Done())
		for _, mark := range []ipc.Mark{{Limit: "dns", Over: true}, {Limit: "web", Over: true}, {Limit: "web"}} {
			mark.Client = client
			handle(ipc.Event{Mark: &mark})
		}
		synctest.Wait()
		if !slices.EqualFunc(made.marks, []time.Time{time.Now().Add(ipc.MarkLifetime), {}}, time.Time.Equal) {
			t.Errorf("marks made: %v", made.marks)
		}
	})
}

func TestTheEngineGetsBansAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, made := testAutoBanner()
		handle := j.listen(t.Context().Done())
		for _, want := range []int{automaticBanBurst, automaticBanBurst + automaticBansPerSecond} {
			for range 2 * automaticBanBurst {
				handle(ipc.Event{Offence: &ipc.Offence{Client: client, Limit: "strict"}})
			}
			if len(made.bans) != want {
				t.Errorf("%d bans made, want %d", len(made.bans), want)
			}
			time.Sleep(time.Second)
		}
		if got := j.losses().Bans; got != (report.Loss{Rate: uint64(4*automaticBanBurst - len(made.bans))}) {
			t.Errorf("lost: %+v", got)
		}
	})
}

func TestABanDoesNotWaitForMarksAndEveryLossIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, made := testAutoBanner()
		made.stuck = make(chan struct{})
		defer close(made.stuck)
		handle := j.listen(t.Context().Done())
		mark := &ipc.Mark{Client: client, Limit: "web", Over: true}
		handle(ipc.Event{Mark: mark, Skipped: 5})
		synctest.Wait()
		for range ipc.MarksPerSecond + 9 {
			handle(ipc.Event{Mark: mark})
		}
		handle(ipc.Event{Offence: &ipc.Offence{Client: client, Limit: "strict"}, Skipped: 3})
		want := report.Losses{Bans: report.Loss{Backlog: 3}, Marks: report.Loss{Backlog: 5 + ipc.MarksPerSecond - 1 - markBacklog, Rate: 10}}
		if got := j.losses(); len(made.bans) != 1 || got != want {
			t.Errorf("%d bans made; lost %+v, want %+v", len(made.bans), got, want)
		}
	})
}
