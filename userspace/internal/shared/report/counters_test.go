package report

import (
	"reflect"
	"testing"
)

func TestCollectAddsUpShardsAndKeepsWhatTheOwnerSet(t *testing.T) {
	var shards [2]ConnectionCounters[Live]
	shards[0].Denied.Add(2)
	shards[1].Denied.Add(3)
	shards[0].Open.Add(4)
	shards[1].Open.Add(-1) // it ended on another worker
	got := ConnectionStats{Panics: 7, ByWorker: []int{1}}
	for i := range shards {
		Collect(&got, &shards[i])
	}
	if want := (ConnectionStats{Denied: 5, Open: 3, Panics: 7, ByWorker: []int{1}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestCountersAddUpAndGaugesStay(t *testing.T) {
	engine := func(counted, now uint64) EngineStats {
		stats := EngineStats{
			Abuse:       map[string]uint64{AbuseSlowHeaders: counted},
			HTTP:        &HTTPStats{Requests: counted, Responses: map[string]uint64{"2xx": counted}},
			Connections: &ConnectionStats{Accepted: counted, Open: now, ByWorker: []int{int(now)}},
			Budget:      &BudgetStats{Memory: MemoryUse{Used: now, Shed: counted}},
		}
		stats.AddCounters(new(EngineStats))
		return stats
	}
	sum, retired := engine(1, 10), engine(2, 20)
	sum.AddCounters(&retired)
	if !reflect.DeepEqual(sum, engine(3, 10)) || !reflect.DeepEqual(retired, engine(2, 20)) {
		t.Errorf("got %v, %+v, %+v, %+v", sum.Abuse, sum.HTTP, sum.Connections, sum.Budget)
	}
}

// It also shows that every declared counter is of a type that can be added.
func TestASumHasEverySectionWhateverTheEnginesSent(t *testing.T) {
	var sum EngineStats
	sum.AddCounters(new(EngineStats))
	for field, section := range reflect.ValueOf(sum).Fields() {
		if section.IsNil() {
			t.Errorf("%s is missing", field.Name)
		}
	}
}
