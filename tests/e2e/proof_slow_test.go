//go:build slow

package e2e_test

import "testing"

func TestSlowMixedLoadLosesNothingTo100Reloads(t *testing.T) { proveReloads(t, 100) }

func TestSlow100KillsLoseNoBanAndOpenNoGap(t *testing.T) { proveKills(t, 100) }

func TestSlowMixedLoadLosesNothingTo10Upgrades(t *testing.T) { proveUpgrades(t, 10) }
