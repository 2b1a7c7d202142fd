package loader

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// banTable keeps the two ban maps and their counts in step. The program skips a
// kind or group whose count is 0, so a count rises before its entry is added and falls
// after it is removed: a crash can only leave one too high, which retain mends.
type banTable struct {
	exact, ranges *ebpf.Map // owned by the generation
	memory        []byte    // mapped until close
	counts        *[xdpBanKindBAN_KINDS]atomic.Int32
	groups        *[banGroups]atomic.Int32
}

const banGroups = len(xdpBanCounts{}.InGroup)

// group is the program's ban_group. Ranges are counted too, which costs at most a look-up.
func (k xdpBanKey) group() uint32 {
	words := k.Address.Words
	return (words[0] ^ words[1] ^ words[2] ^ words[3]) * 0x9e3779b1 / uint32(1<<32/banGroups)
}

func (t *banTable) count(key xdpBanKey, change int32) {
	t.counts[key.Kind].Add(change)
	t.groups[key.group()].Add(change)
}

func openBanTable(maps map[string]*ebpf.Map) (*banTable, error) {
	memory, err := mapMemory(maps[xdpMapBanCounts])
	if err != nil {
		return nil, fmt.Errorf("map the ban counts: %w", err)
	}
	counts := (*[xdpBanKindBAN_KINDS]atomic.Int32)(unsafe.Pointer(&memory[0]))
	groups := (*[banGroups]atomic.Int32)(unsafe.Pointer(&memory[unsafe.Offsetof(xdpBanCounts{}.InGroup)]))
	return &banTable{exact: maps[xdpMapBans], ranges: maps[xdpMapBanRanges], memory: memory, counts: counts, groups: groups}, nil
}

func (t *banTable) close() { _ = unix.Munmap(t.memory) }

// capacity bounds the two maps together.
func (t *banTable) capacity() int { return int(t.exact.MaxEntries()) }

func (t *banTable) mapFor(kind xdpBanKind) *ebpf.Map {
	if kind >= xdpBanKindBAN_IPV4RANGE {
		return t.ranges
	}
	return t.exact
}

// size returns the number of entries in one of the two maps.
func (t *banTable) size(of *ebpf.Map) (size int) {
	for kind := range xdpBanKindBAN_KINDS {
		if t.mapFor(kind) == of {
			size += int(t.counts[kind].Load())
		}
	}
	return size
}

func (t *banTable) set(entries []banEntry) error {
	for _, entry := range entries {
		if entry.lifted() {
			if err := t.remove(entry.key); err != nil {
				return fmt.Errorf("remove a ban from the kernel: %w", err)
			}
		}
	}
	refused := 0
	for _, entry := range entries {
		if entry.lifted() {
			continue
		}
		if err := t.put(entry); errors.Is(err, ErrBansFull) {
			refused++
		} else if err != nil {
			return fmt.Errorf("write a ban into the kernel: %w", err)
		}
	}
	if refused > 0 {
		return fmt.Errorf("%d of %d bans found no room among %d: %w", refused, len(entries), t.capacity(), ErrBansFull)
	}
	return nil
}

func (t *banTable) remove(key xdpBanKey) error {
	err := t.mapFor(key.Kind).Delete(&key)
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		return nil
	}
	if err == nil {
		t.count(key, -1)
	}
	return err
}

func (t *banTable) put(entry banEntry) error {
	target := t.mapFor(entry.key.Kind)
	// The tries of older kernels ignore BPF_NOEXIST, so ask first.
	var found xdpBan
	if err := target.Lookup(&entry.key, &found); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return err
	}
	if found.Length == entry.key.Length {
		return target.Put(&entry.key, &entry.value)
	}
	if t.size(t.exact)+t.size(t.ranges) >= t.capacity() {
		return ErrBansFull
	}
	t.count(entry.key, 1)
	err := target.Put(&entry.key, &entry.value)
	if err != nil {
		t.count(entry.key, -1)
	}
	return err
}

func (t *banTable) replace(entries []banEntry) error {
	wanted := make(map[xdpBanKey]bool, len(entries))
	for _, entry := range entries {
		wanted[entry.key] = true
	}
	if err := t.retain(func(key xdpBanKey) bool { return wanted[key] }); err != nil {
		return err
	}
	return t.set(entries)
}

// retain removes the entries that are not wanted, and counts all afresh.
func (t *banTable) retain(wanted func(xdpBanKey) bool) error {
	var removals []banEntry
	var counts [xdpBanKindBAN_KINDS]int32
	var groups [banGroups]int32
	err := t.read(func(entry banEntry) {
		counts[entry.key.Kind]++
		groups[entry.key.group()]++
		if !wanted(entry.key) {
			removals = append(removals, banEntry{key: entry.key})
		}
	})
	if err != nil {
		return err
	}
	for kind, count := range counts {
		t.counts[kind].Store(count)
	}
	for group, count := range groups {
		t.groups[group].Store(count)
	}
	return t.set(removals)
}

func (t *banTable) entries() (entries []banEntry, err error) {
	err = t.read(func(entry banEntry) { entries = append(entries, entry) })
	return entries, err
}

// read visits every entry of both maps, which it reads in batches.
func (t *banTable) read(visit func(banEntry)) error {
	const batchSize = 4096
	keys, values := make([]xdpBanKey, batchSize), make([]xdpBan, batchSize)
	for _, source := range []*ebpf.Map{t.exact, t.ranges} {
		var cursor ebpf.MapBatchCursor
		for done := false; !done; {
			read, err := source.BatchLookup(&cursor, keys, values, nil)
			if done = errors.Is(err, ebpf.ErrKeyNotExist); err != nil && !done {
				return fmt.Errorf("read the kernel's bans: %w", err)
			}
			for i := range read {
				visit(banEntry{keys[i], values[i]})
			}
		}
	}
	return nil
}
