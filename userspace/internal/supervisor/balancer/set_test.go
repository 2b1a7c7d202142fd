package balancer

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/cutwater/cutwater/loader"
)

const probed = "health: {every: 20ms, timeout: 30s}"

func TestProbesTakeAServerOutAndBringItBack(t *testing.T) {
	inLab(t, func(l *lab) {
		l.listen(first)
		listener := l.listen(second)
		l.run(l.farm(probed, first, second))
		l.await(second, loader.AllFlows)
		listener.Close()
		l.await(second, loader.NoFlows)
		l.await(first, loader.AllFlows)
		described, err := l.Describe()
		l.must(err)
		wantText(t, described[0].Servers[1].Error, "health check")

		l.install(l.farm(probed, second, first))
		l.want(second, loader.NoFlows)
		l.listen(second)
		l.await(second, loader.AllFlows)
	})
}

func TestRemovingTheProbesBringsAServerBack(t *testing.T) {
	inLab(t, func(l *lab) {
		l.install(l.farm("", first))
		l.run(l.farm(probed, first))
		l.await(first, loader.NoFlows)
		wantText(t, l.warnings(), "balancer_no_server")
		l.run(l.farm("", first))
		l.await(first, loader.AllFlows)
	})
}

func TestARestartKeepsAServerDownUntilItPasses(t *testing.T) {
	inLab(t, func(l *lab) {
		l.listen(first)
		l.run(l.farm(probed, first, second))
		l.await(second, loader.NoFlows)
		l.await(first, loader.AllFlows)
		before := l.inKernel(first)

		l.restart()
		renamed := l.farm(probed, first, second)
		renamed[0].Name = "another"
		l.install(renamed)
		l.want(second, loader.NoFlows)
		if after := l.inKernel(first); after != before {
			t.Errorf("the healthy server went from %+v to %+v", before, after)
		}
		l.listen(second)
		l.Watch()
		l.await(second, loader.AllFlows)
	})
}

func TestADrainOutlivesTheDaemonAndTheServer(t *testing.T) {
	inLab(t, func(l *lab) {
		listener := l.listen(first)
		l.run(l.farm(probed, first))
		l.await(first, loader.AllFlows)
		l.must(l.SetDrained("farm", first.String(), true))
		l.want(first, loader.OwnFlows)
		listener.Close()
		l.await(first, loader.NoFlows)

		l.restart()
		l.listen(first)
		l.run(l.balancers)
		l.await(first, loader.OwnFlows)
		l.must(l.SetDrained("farm", first.String(), false))
		l.want(first, loader.AllFlows)

		l.restart()
		l.install(l.balancers)
		l.want(first, loader.AllFlows)
	})
}

func TestTheKernelStandsInForDamagedDrains(t *testing.T) {
	inLab(t, func(l *lab) {
		l.run(l.farm("", first))
		l.await(first, loader.AllFlows)
		l.must(l.SetDrained("farm", first.String(), true))
		l.restart()
		l.must(os.WriteFile(filepath.Join(l.stateDir, drainsName), []byte("{"), 0o600))
		l.install(l.balancers)
		l.want(first, loader.OwnFlows)
	})
}

func TestStoredDrainsAreReadOnlyInTheirOwnFormat(t *testing.T) {
	for version, admits := range map[string]loader.Admission{"1": loader.OwnFlows, "2": loader.AllFlows} {
		t.Run(version, func(t *testing.T) {
			inLab(t, func(l *lab) {
				stored := `{"version":` + version + `,"drained":[{"balancer":"198.19.0.80:80","protocol":"tcp","server":"` + first.String() + `"}]}`
				l.must(os.WriteFile(filepath.Join(l.stateDir, drainsName), []byte(stored), 0o600))
				l.run(l.farm("", first))
				l.await(first, admits)
			})
		})
	}
}

func TestADrainEndsOnlyWhenItsServerHasLeftForGood(t *testing.T) {
	inLab(t, func(l *lab) {
		both, one := l.farm("", first, second), l.farm("", second)
		l.run(both)
		l.await(first, loader.AllFlows)
		l.must(l.SetDrained("farm", first.String(), true))

		refused := errors.New("refused")
		if err := l.Install(l.datapath, both, one, func([]loader.Balancer) error { return refused }); !errors.Is(err, refused) {
			t.Fatalf("Install gave %v", err)
		}
		l.must(l.SetDrained("farm", first.String(), true))
		l.install(one)
		l.run(both) // as when a reload is undone
		l.want(first, loader.OwnFlows)

		l.run(one)
		wantText(t, l.SetDrained("farm", first.String(), true), "no balancer farm with a server")
		l.restart()
		l.run(both)
		l.await(first, loader.AllFlows)
	})
}
