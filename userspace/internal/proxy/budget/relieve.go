package budget

import "time"

// recountInterval is the least time between two recounts of the shares.
const recountInterval = 500 * time.Millisecond

// relieve takes a census if either resource or a refusal calls for it, and has the heaviest give way.
// fresh says that memory was measured just after a collection.
func (k *Keeper) relieve(memory int, fresh, shortOfDescriptors bool) {
	shortOfMemory := memory > k.memory.mark(shedding)
	var census []Entry
	var chosen []*Entry
	refused := k.budget.refused.Load()
	recount := refused != k.refused && time.Since(k.recounted) >= recountInterval
	if shortOfDescriptors || shortOfMemory || recount {
		census = k.budget.AppendHolders(k.process.AppendConnections(nil))
	}
	if recount {
		k.budget.recount(census)
		k.refused, k.recounted = refused, time.Now()
	}
	if shortOfDescriptors {
		chosen = k.chooseForDescriptors(census)
	}
	if shortOfMemory {
		chosen = append(chosen, k.chooseForMemory(census, memory-byMemory.sum(chosen), fresh)...)
	}
	k.budget.GiveWay(census, chosen)
}

// GiveWay sheds the chosen entries of a census, which are marked as leaving, and holds their clients to
// what they keep. One goroutine may call it.
func (b *Budget) GiveWay(census []Entry, chosen []*Entry) {
	b.holdToShares(census, chosen, time.Now()) // first, since shedding thousands takes a while
	for _, e := range chosen {
		e.Shed()
	}
}

func (k *Keeper) chooseForDescriptors(census []Entry) []*Entry {
	// Counted after the census, one that has left meanwhile is taken off twice, and so sheds nobody.
	wanted := wantedDescriptors()
	for i := range census {
		if census[i].Leaving {
			wanted -= census[i].Descriptors
		}
	}
	return k.descriptors.victims(census, wanted, 0)
}

// chooseForMemory is wary of the measurement, which lags, and of the census, which estimates. To go
// by the two blindly would now and then shed everybody, the lightest clients included.
func (k *Keeper) chooseForMemory(census []Entry, used int, fresh bool) []*Entry {
	held := byMemory.sum(staying(census))
	if !fresh && k.collector.unseen.Load() > 0 {
		// Until the last shedding shows, only what clients have taken since counts.
		used = min(used, k.memory.mark(crowded)+held-k.left)
	}
	spared := max(min(held, k.memory.mark(100))/2, k.memory.mark(clientsShare))
	chosen := k.memory.victims(census, used, spared)
	if len(chosen) > 0 {
		k.left = held - byMemory.sum(chosen)
		k.collector.unseen.Add(1)
	}
	return chosen
}
