package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/shared/logging"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// These variables hold the number of the descriptor from which a new binary reads the handover: to
// take over, or only to try whether it could.
const (
	handoverVariable  = "CUTWATER_HANDOVER"
	rehearsalVariable = "CUTWATER_REHEARSAL"
)

const (
	handoverVersion = 1
	maxHandoverSize = 1 << 30
)

// A handover is what one release tells another in an upgrade, as JSON. Every later release must read
// version 1, so a field never changes its name or meaning, and a new one must be safe to ignore.
type handover struct {
	Version int    `json:"version"`
	From    string `json:"from"`   // the release that wrote it
	Binary  string `json:"binary"` // the path at which the next upgrade looks
	// Config is the text in force, or nil if the flags are the configuration. Then Bans stands in for the journal.
	Config *handedConfig `json:"config,omitempty"`
	Bans   []report.Ban  `json:"bans,omitempty"`

	TicketKeys  [][]byte        `json:"ticket_keys,omitempty"`
	TicketsDue  time.Time       `json:"tickets_due,omitzero"`
	Drains      []handedDrain   `json:"drains,omitempty"`
	Names       []handedName    `json:"names,omitempty"`
	AlsoStopped string          `json:"also_stopped,omitempty"`
	RolledBack  *handedRollback `json:"rolled_back,omitempty"`
	Engines     []int           `json:"engines,omitempty"` // children to reap
	Waiting     handedWaiting   `json:"waiting,omitzero"`

	Sockets       []handedSockets `json:"sockets,omitempty"`
	ControlSocket descriptor      `json:"control_socket,omitempty"`
	ControlLock   descriptor      `json:"control_lock,omitempty"`
	Lookup        descriptor      `json:"lookup,omitempty"`      // the sk_lookup link, which keeps its program and maps
	EngineLink    descriptor      `json:"engine_link,omitempty"` // never used: the old engine accepts until it is closed
	// Fallback is the old binary. A new one that cannot serve sets Failure, and hands everything back to it.
	Fallback descriptor `json:"fallback,omitempty"`
	Failure  string     `json:"failure,omitempty"`
}

type handedConfig struct {
	Main  string            `json:"main"`
	Dir   string            `json:"dir"`
	Files map[string][]byte `json:"files"`
}

// handedWaiting is what the daemon does without, so its successor may too.
type handedWaiting struct {
	Files      []string        `json:"files,omitempty"`
	Addresses  []handedAddress `json:"addresses,omitempty"`
	Interfaces []string        `json:"interfaces,omitempty"`
}

type handedAddress struct {
	Network string `json:"network"`
	Address string `json:"address"`
}

type handedDrain struct {
	Upstream string `json:"upstream"`
	Server   string `json:"server"`
}

type handedName struct {
	Host      string        `json:"host"`
	Addresses []netip.Addr  `json:"addresses"`
	Overdue   time.Duration `json:"overdue"`
}

type handedRollback struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
}

type handedSockets struct {
	Network     string       `json:"network"`
	Address     string       `json:"address"`
	Descriptors []descriptor `json:"descriptors"`
}

// A descriptor belongs to its handover, until close. Zero is none.
type descriptor int

func duplicate(fd int) (descriptor, error) {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, unix.Stderr+1)
	return descriptor(max(copied, 0)), os.NewSyscallError("duplicate a descriptor", err)
}

func descriptorOf(conn syscall.Conn) (copied descriptor, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	failure := raw.Control(func(fd uintptr) { copied, err = duplicate(int(fd)) })
	return copied, errors.Join(failure, err)
}

// open returns a copy, so that the original can still be handed back.
func (d descriptor) open(name string) (*os.File, error) {
	copied, err := duplicate(int(d))
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(copied), name), nil
}

func (d descriptor) path() string { return fmt.Sprintf("/proc/self/fd/%d", d) }

func (h *handover) descriptors() []descriptor {
	all := []descriptor{h.ControlSocket, h.ControlLock, h.Lookup, h.EngineLink, h.Fallback}
	for _, group := range h.Sockets {
		all = append(all, group.Descriptors...)
	}
	return slices.DeleteFunc(all, func(d descriptor) bool { return d == 0 })
}

func (h *handover) close() {
	for _, d := range h.descriptors() {
		unix.Close(int(d))
	}
}

func (h *handover) file() (*os.File, error) {
	text, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	return sealedFile("handover", text)
}

// exec turns this process into the program at path, with the same arguments. It returns only if that fails.
func (h *handover) exec(path string) error {
	file, err := h.file()
	if err != nil {
		return err
	}
	defer file.Close()
	for _, d := range append(h.descriptors(), descriptor(file.Fd())) {
		if _, err := unix.FcntlInt(uintptr(d), unix.F_SETFD, 0); err != nil {
			return os.NewSyscallError("fcntl", err)
		}
	}
	logging.Flush(slog.Default())
	environment := append(os.Environ(), fmt.Sprintf("%s=%d", handoverVariable, file.Fd()))
	return &os.PathError{Op: "exec", Path: path, Err: syscall.Exec(path, os.Args, environment)}
}

// receiveHandover returns nil if the variable is not set. Children inherit neither it nor the descriptors.
func receiveHandover(variable string) (*handover, error) {
	number, set := os.LookupEnv(variable)
	if !set {
		return nil, nil
	}
	os.Unsetenv(variable)
	fd, err := strconv.ParseUint(number, 10, 31)
	if err != nil || int(fd) <= unix.Stderr {
		return nil, fmt.Errorf("%s is set by `cutwater upgrade`, not by hand", variable)
	}
	file := os.NewFile(uintptr(fd), variable)
	defer file.Close()
	h, err := readHandover(io.NewSectionReader(file, 0, maxHandoverSize))
	if err != nil {
		return nil, fmt.Errorf("read the handover: %w", err)
	}
	for _, d := range h.descriptors() {
		unix.CloseOnExec(int(d))
	}
	return h, nil
}

func readHandover(r io.Reader) (*handover, error) {
	var h handover
	err := json.NewDecoder(r).Decode(&h)
	switch {
	case h.Version > handoverVersion:
		return nil, fmt.Errorf("it has format version %d, and this program reads version %d; restart the daemon instead", h.Version, handoverVersion)
	case err != nil:
		return nil, err
	case h.Version < 1:
		return nil, errors.New("it has no format version")
	case slices.ContainsFunc(h.TicketKeys, func(key []byte) bool { return len(key) != ticketKeySize }):
		return nil, errors.New("a ticket key has the wrong size")
	}
	return &h, nil
}

// environmentWithout returns this process's environment, less one variable.
func environmentWithout(name string) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
}
