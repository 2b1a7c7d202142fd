package e2e_test

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestMixedLoadLosesNothingToReloads(t *testing.T) { proveReloads(t, 6) }

// proveReloads changes the origin, the number of workers and a listener in each reload.
func proveReloads(t *testing.T, reloads int) {
	eachDriver(t, func(t *testing.T, driver string) {
		m := newMix(t)
		appliance := m.server.Cutwater("%s", m.configuration(driver, 2, 1))
		appliance.Do("ban", ipv4.bystander.String())
		engine, lasting := appliance.Status().Engine.PID, m.client.Connect(m.port(mixPlain), nil)
		m.start()

		for round := range reloads {
			workers, origin := []int{4, 1, 3, 1, 2}[round%5], round%2
			added, removed := m.port(uint16(8000+round%3)), m.port(uint16(8000+(round+2)%3))
			appliance.Configure("%s"+responding, m.configuration(driver, workers, origin), added, fmt.Sprint("round", round))
			appliance.Do("reload")

			if now := appliance.Status().Engine; now.PID != engine || now.Workers != workers {
				t.Fatalf("the engine is %+v, want process %d with %d workers", now, engine, workers)
			}
			must.Succeed(t, check(fmt.Sprint(origin))(lasting.Get("/origin")))
			wantBody(t, m.client, added, fmt.Sprint("round", round))
			if err := m.client.Knock(removed, rig.Patience); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Fatalf("connecting to a removed listener gave %v", err)
			}
			if round%24 == 0 {
				m.openStreams() // These begin on workers and routes that the next reload removes.
			}
		}

		m.stop()
		if count := m.sentAway.Load(); count > 0 {
			t.Errorf("%d connections were sent away", count)
		}
		if counted, posts := appliance.Stats().HTTP.Requests, m.posts.Load(); counted < uint64(posts) {
			t.Errorf("stats counts %d requests, and the POSTs alone were %d", counted, posts)
		}
		wantDropped(t, appliance, m.bystander, m.port(mixPlain))
	})
}

func TestMixedLoadLosesNothingToUpgrades(t *testing.T) { proveUpgrades(t, 2) }

// proveUpgrades leaves streams on every engine, so that all of them drain side by side.
func proveUpgrades(t *testing.T, upgrades int) {
	eachDriver(t, func(t *testing.T, driver string) {
		m := newMix(t)
		appliance := m.server.Cutwater("%s", m.configuration(driver, 2, 0))
		appliance.Do("ban", ipv4.bystander.String())
		m.start()
		m.every(time.Millisecond, func() error { return silence(m.bystander, m.port(mixPlain)) })

		var retired []int
		for range upgrades {
			retired = append(retired, appliance.Status().Engine.PID)
			sentAway := m.sentAway.Load()
			appliance.Do("upgrade")
			if now := appliance.Status(); now.PID != appliance.Daemon.PID || slices.Contains(retired, now.Engine.PID) {
				t.Fatalf("the status is %+v, want process %d with an engine that is none of %v", now, appliance.Daemon.PID, retired)
			}
			must.Eventually(t, "the lasting connections to move", func() bool {
				return t.Failed() || m.sentAway.Load() >= sentAway+int64(len(postClients))
			})
			m.openStreams()
		}

		m.stop()
		for _, engine := range retired {
			awaitExit(t, engine)
		}
		onlyBan(t, appliance)
	})
}
