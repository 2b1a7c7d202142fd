package loader

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target bpfel -no-global-types -output-stem lookup lookup ../bpf/lookup.c -- -mcpu=v3 -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu

// Claim gives a destination's new connections to a listening TCP socket, or to its
// SO_REUSEPORT group. The socket must accept the prefix's family, and not be MPTCP.
type Claim struct {
	Destination
	Socket syscall.Conn
}

// Lookup steers connections to listeners that are not bound to their destination,
// in one network namespace. The zero Lookup steers nothing. It is never pinned,
// since its sockets end with the process. Only one goroutine may use it at a time.
type Lookup struct {
	link      *link.NetNsLink // nil while nothing is steered or staged
	staged    *ebpf.Program
	committed bool
}

// Stage does all that may fail to put the claims in force, and changes nothing
// until Commit. The longest prefix that has a port wins, and of equal ones the first.
func (l *Lookup) Stage(claims []Claim) error {
	l.Discard()
	if len(claims) == 0 {
		return nil
	}
	if err := checkPrivilegesFor("sk_lookup"); err != nil {
		return err
	}
	program, err := loadLookupProgram(claims)
	if err != nil {
		return fmt.Errorf("load the sk_lookup program: %w", err)
	}
	if l.link == nil {
		if l.link, err = attachIdleLookup(); err != nil {
			program.Close()
			return fmt.Errorf("attach the sk_lookup program: %w", err)
		}
	}
	l.staged = program
	return nil
}

// Commit switches to what was staged, between two connections. If that is nothing, steering ends.
func (l *Lookup) Commit() error {
	if l.staged == nil {
		return l.Close()
	}
	defer l.Discard()
	l.committed = true
	return l.link.Update(l.staged)
}

// Discard drops what was staged.
func (l *Lookup) Discard() {
	l.staged.Close()
	l.staged = nil
	if !l.committed {
		_ = l.Close() // it has steered nothing
	}
}

// Close ends the steering, and leaves the zero Lookup. Open connections go on.
func (l *Lookup) Close() (err error) {
	l.staged.Close()
	if l.link != nil {
		// A child between fork and exec holds the descriptor too, so closing is not enough.
		err = errors.Join(l.link.Detach(), l.link.Close())
	}
	*l = Lookup{}
	return err
}

// FD returns the link's descriptor, which stays the Lookup's, or -1 if nothing is steered.
func (l *Lookup) FD() int {
	if l.link == nil {
		return -1
	}
	return l.link.FD()
}

// Adopt makes a zero Lookup the owner of a copy of another's descriptor. Steering goes on as it is.
func (l *Lookup) Adopt(fd int) error {
	adopted, err := link.NewFromFD(fd)
	if err != nil {
		return fmt.Errorf("adopt the sk_lookup link: %w", err)
	}
	if l.link, l.committed = adopted.(*link.NetNsLink); !l.committed {
		return errors.Join(errors.New("the descriptor is not an sk_lookup link"), adopted.Close())
	}
	return nil
}

// CheckLookup reports whether the kernel accepts the sk_lookup program. It attaches nothing.
func CheckLookup() error {
	program, err := loadLookupProgram(nil)
	if err != nil {
		return fmt.Errorf("load the sk_lookup program: %w", err)
	}
	return program.Close()
}

// Rivals counts the sk_lookup programs that run ahead of this one, and so may take its connections.
func (l *Lookup) Rivals() (int, error) {
	if l.link == nil {
		return 0, nil
	}
	ours, err := l.link.Info()
	if err != nil {
		return 0, err
	}
	namespace, err := os.Open(ownNamespace)
	if err != nil {
		return 0, err
	}
	defer namespace.Close()
	attached, err := link.QueryPrograms(link.QueryOptions{Target: int(namespace.Fd()), Attach: ebpf.AttachSkLookup})
	if err != nil {
		return 0, err
	}
	return max(0, slices.IndexFunc(attached.Programs, func(p link.AttachedProgram) bool { return p.ID == ours.Program })), nil
}

const ownNamespace = "/proc/thread-self/ns/net"

func attachIdleLookup() (*link.NetNsLink, error) {
	idle, err := loadLookupProgram(nil)
	if err != nil {
		return nil, err
	}
	defer idle.Close()
	namespace, err := os.Open(ownNamespace)
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	return link.AttachNetNs(int(namespace.Fd()), idle)
}

// loadLookupProgram returns a program that alone keeps its maps alive.
func loadLookupProgram(claims []Claim) (*ebpf.Program, error) {
	spec, err := loadLookup()
	if err != nil {
		return nil, err
	}
	numbers := map[syscall.Conn]uint32{}
	destinations := make([]Destination, len(claims))
	for i, claim := range claims {
		destinations[i] = claim.Destination
		if _, known := numbers[claim.Socket]; !known {
			numbers[claim.Socket] = uint32(len(numbers))
		}
	}
	if err := setDestinations(spec, destinations, func(i int) uint32 { return numbers[claims[i].Socket] }); err != nil {
		return nil, err
	}
	spec.Maps[lookupMapListeners].MaxEntries = uint32(max(1, len(numbers)))
	collection, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Cache: kernelTypes()})
	if err != nil {
		return nil, err
	}
	defer collection.Close()
	for socket, number := range numbers {
		put := func(fd int) error { return collection.Maps[lookupMapListeners].Put(number, uint64(fd)) }
		if err := useSocket(socket, put); err != nil {
			return nil, fmt.Errorf("register a listening socket: %w", err)
		}
	}
	return collection.DetachProgram(lookupProgCutwaterLookup), nil
}
