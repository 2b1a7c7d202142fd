//go:build slow && !race

package e2e_test

import (
	"testing"
	"time"
)

func TestSlowOverloadForAMinuteHarmsNoHonestClient(t *testing.T) { proveOverloads(t, time.Minute) }
