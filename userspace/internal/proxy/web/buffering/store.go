package buffering

import (
	"cmp"
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"sync"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
)

const (
	// diskStep is the unit in which files are charged, so the bounds on disk also bound descriptors.
	diskStep = 1 << 20
	// connectionMemory bounds the memory of all bodies on one HTTP/2 connection.
	connectionMemory = 1280 << 10
)

// A usage is bytes held, or a bound on them.
type usage struct {
	memory int64
	// disk is what counts against the bounds: each file's room, divided by its route's scale.
	disk int64
	// room is what the files may really take. Only the disk's size bounds it.
	room int64
}

func (u usage) onDisk() int64 { return u.disk }
func (u usage) inRoom() int64 { return u.room }

// Past a bound on memory, bodies go to disk.
var (
	clientBounds = usage{memory: 32 << 20, disk: 2 * DefaultMaxBody}
	totalBounds  = usage{memory: 128 << 20, disk: 8 * DefaultMaxBody}
)

var (
	errClientFull = errors.New("this client's bodies fill its share of the disk")
	errStoreFull  = errors.New("the bodies of all clients fill their share of the disk")
	errDiskFull   = errors.New("the disk is nearly full")
	errGaveWay    = errors.New("room ran out, and this client held the most")
)

// A Store is the memory and the disk that spools share. It outlives configurations.
type Store struct {
	logger *slog.Logger
	folder folder

	mu               sync.Mutex
	perClient, inAll usage
	connections      map[*message.Peer]int64 // the memory of those that speak HTTP/2 and hold any
	total            usage
	clients          map[netip.Prefix]usage // those that hold anything
	arriving         map[*claim]struct{}    // unfinished uploads that have a file: those that can give way
}

// NewStore returns an empty store. The caller must close it.
func NewStore(logger *slog.Logger) *Store {
	return &Store{
		logger: logger, perClient: clientBounds, inAll: totalBounds,
		clients: map[netip.Prefix]usage{}, arriving: map[*claim]struct{}{}, connections: map[*message.Peer]int64{},
	}
}

// FitTo keeps the bodies in memory within a quarter of so many bytes, and one client's within a quarter of that.
func (s *Store) FitTo(memory int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inAll.memory = min(int64(memory)/4, totalBounds.memory)
	s.perClient.memory = min(s.inAll.memory/4, clientBounds.memory)
}

// UseFolder has later files made in dir, in place of the system's temporary folders. The caller still
// owns dir.
func (s *Store) UseFolder(dir *os.File) error { return s.folder.use(dir) }

// Close lets go of the folder.
func (s *Store) Close() { s.folder.replace(nil) }

// scaleFor returns how many bytes on disk count as one, on a route that allows large bodies. So its
// bounds grow, and yet one of its bodies cannot fill those of the other routes.
func scaleFor(maxBody int64) int64 { return min((maxBody-1)/DefaultMaxBody+1, diskStep) }

// A claim is one spool's part of the store.
type claim struct {
	store  *Store
	client netip.Prefix
	scale  int64
	// spare is for what can do without. It stays within half of each bound, and so never crowds out an upload.
	spare bool
	// source is the upload to interrupt if the claim must give way.
	source message.Body
	// request is told what the claim holds. It is nil if that lies in a socket, where it is counted already.
	request *message.Request
	// connection is nil unless many requests share it.
	connection *message.Peer

	memory  int64
	granted int64 // of disk; unlike charged, only the spool's goroutine uses it

	// The store's lock guards these.
	charged usage
	gaveWay bool
}

func (s *Store) claimFor(r *message.Request, client netip.Addr) claim {
	c := claim{store: s, client: banset.Source(client), scale: 1, request: r}
	if r.Version == message.HTTP2 {
		c.connection = r.Peer
	}
	return c
}

// hold tells the request of memory and of files.
func (c *claim) hold(bytes int64, files int) {
	if c.request != nil {
		c.request.Hold(int(bytes))
		c.request.HoldDescriptors(files)
	}
}

// over reports whether an amount is past a bound.
func (c *claim) over(amount, bound int64) bool {
	if c.spare {
		bound /= 2
	}
	return amount > bound
}

// overShare is over for a client's bound. A peer without an address may speak for any number of clients.
func (c *claim) overShare(amount, bound int64) bool {
	return c.client.IsValid() && c.over(amount, bound)
}

func (c *claim) takeMemory(size int64) bool {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.over(s.total.memory+size, s.inAll.memory) || c.overShare(s.clients[c.client].memory+size, s.perClient.memory) {
		return false
	}
	if c.connection != nil && c.over(s.connections[c.connection]+size, connectionMemory) {
		return false
	}
	c.chargeMemory(size)
	return true
}

// chargeMemory needs the lock.
func (c *claim) chargeMemory(change int64) {
	s := c.store
	c.memory += change
	c.hold(change, 0)
	s.charge(c.client, usage{memory: change})
	if c.connection != nil {
		if s.connections[c.connection] += change; s.connections[c.connection] == 0 {
			delete(s.connections, c.connection)
		}
	}
}

func (c *claim) returnMemory() {
	if c.memory == 0 {
		return
	}
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.chargeMemory(-c.memory)
}

// takeDisk lets the file grow to size, on a disk of which free bytes may still be used.
func (c *claim) takeDisk(size, free int64) error {
	s := c.store
	room := (size+diskStep-1)/diskStep*diskStep - c.granted
	more := usage{disk: room / c.scale, room: room}
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.clients[c.client].plus(more)
	switch {
	case c.gaveWay:
		return errGaveWay
	case c.overShare(held.disk, s.perClient.disk):
		return errClientFull
	}
	for usable := s.total.room + free; ; {
		var shortage error
		var measure func(usage) int64
		switch wanted := s.total.plus(more); {
		case c.over(wanted.disk, s.inAll.disk):
			shortage, measure = errStoreFull, usage.onDisk
		case c.over(wanted.room, usable):
			shortage, measure = errDiskFull, usage.inRoom
		default:
			c.grant(more)
			return nil
		}
		if c.spare || !s.displace(measure, held) {
			return shortage
		}
	}
}

// grant needs the lock.
func (c *claim) grant(more usage) {
	c.granted += more.room
	c.charged = c.charged.plus(more)
	c.store.charge(c.client, more)
	if !c.spare {
		c.store.arriving[c] = struct{}{}
	}
}

// settle says that the upload has ended, and reports whether it has kept its place.
func (c *claim) settle() bool {
	if c.granted == 0 {
		return true
	}
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	delete(c.store.arriving, c)
	return !c.gaveWay
}

func (c *claim) returnDisk() {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.discharge()
	c.granted = 0
}

// discharge needs the lock.
func (c *claim) discharge() {
	c.store.charge(c.client, usage{disk: -c.charged.disk, room: -c.charged.room})
	c.charged = usage{}
}

// refuse logs why a body cannot be held, and returns what its client is told.
func (c *claim) refuse(cause error) error {
	c.store.logger.Warn("cannot hold a request's body; a route with buffer: none needs no room", "client", c.client, "error", cause)
	return errNotHeld
}

// displace ends the largest unfinished upload of the client that holds the most by that measure, if
// that is more than held. Its room counts as free at once. The caller has the lock.
func (s *Store) displace(measure func(usage) int64, held usage) bool {
	var victim *claim
	for c := range s.arriving {
		theirs := measure(s.clients[c.client])
		if theirs > measure(held) && (victim == nil ||
			cmp.Or(cmp.Compare(theirs, measure(s.clients[victim.client])), cmp.Compare(measure(c.charged), measure(victim.charged))) > 0) {
			victim = c
		}
	}
	if victim == nil {
		return false
	}
	delete(s.arriving, victim)
	victim.discharge()
	victim.gaveWay = true
	victim.source.Interrupt()
	return true
}

// charge needs the lock.
func (s *Store) charge(client netip.Prefix, change usage) {
	s.total = s.total.plus(change)
	if held := s.clients[client].plus(change); held == (usage{}) {
		delete(s.clients, client)
	} else {
		s.clients[client] = held
	}
}

func (u usage) plus(v usage) usage {
	return usage{u.memory + v.memory, u.disk + v.disk, u.room + v.room}
}
