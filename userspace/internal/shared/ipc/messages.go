package ipc

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A Command asks the engine for whatever is set in it. Commands run in order, and each is answered
// by an Event with its ID.
type Command struct {
	ID uint64
	// Bans are changes to the engine's mirror of the bans.
	Bans  []banset.Entry
	Lists *Lists
	// Snapshot is applied whole or not at all.
	Snapshot *Snapshot
	// AccessLog is the log, opened again.
	AccessLog *Descriptor
	Drained   *Drains
	// KnownNames are an earlier engine's answers to Names. They come with the first snapshot.
	KnownNames []Name
	Names      bool
	Report     bool
	Upstreams  bool
	OverLimit  bool
	// Figures answer an event that says Scraped.
	Figures *report.Figures
	// Profile comes alone, and is answered when it is done: later commands do not wait for it.
	Profile *Profile
	// CancelProfile is the ticket of a profile that nobody waits for any more.
	CancelProfile uint64
	// Renew comes alone too, and is answered when its orders are over.
	Renew *Renewal
	// Explain comes alone too, and later commands do not wait for it.
	Explain *Inquiry
	// ACMEFolder replaces the last snapshot's, which was removed or could not be used.
	ACMEFolder *ACMEFolder
	// FinalReport is a pipe, to which the engine writes its last Report as JSON once it has drained.
	FinalReport *Descriptor
	// Yield makes the engine drain, as the link's end does. It still takes Bans and Stop, and nothing else.
	Yield bool
	// Stop makes the engine finish its requests and exit, as SIGTERM does.
	Stop bool
}

// A Profile asks for a profile of the engine. Its ticket is not zero.
type Profile struct {
	Ticket  uint64
	Request report.ProfileRequest
}

// A Renewal asks for orders now: for one host or, if that is empty, for all.
type Renewal struct {
	Host string
	// Patience is how long the answer may wait for them.
	Patience time.Duration
}

// An ACMEFolder is where the engine keeps keys, certificates and waits.
type ACMEFolder struct {
	// Spare lasts until a reboot, and holds what Home cannot take. Either is nil if it cannot be opened.
	Home, Spare *Descriptor
	// Name is Home's path, and Problem says why the engine cannot use it.
	Name, Problem string
}

// Equal reports whether both hold the same open files, with the same problem.
func (f *ACMEFolder) Equal(other *ACMEFolder) bool {
	return other != nil && f.Problem == other.Problem &&
		slices.EqualFunc(f.descriptors(), other.descriptors(), func(a, b *Descriptor) bool { return a.file == b.file })
}

func (f *ACMEFolder) descriptors() []*Descriptor {
	if f == nil {
		return nil
	}
	return slices.DeleteFunc([]*Descriptor{f.Home, f.Spare}, func(d *Descriptor) bool { return d == nil })
}

// A Snapshot is all that the engine needs to serve one configuration.
type Snapshot struct {
	Config  *config.Config
	Secrets config.Secrets
	Workers int
	// TicketKeys seal TLS session tickets, the newest first.
	TicketKeys [][32]byte
	// Sockets holds every socket of every address. An address's list only ever grows at its end. An RDMA
	// address has none: its listener cannot pass between processes, so the engine opens it.
	Sockets map[config.Address][]*Descriptor
	// Loads is the array in which to publish the workers' loads, if the kernel is to steer by them.
	Loads *Descriptor
	// ACMEFolder is nil unless the configuration names an issuer.
	ACMEFolder *ACMEFolder
	// Spool is the folder for large bodies. Nil leaves them where they went before.
	Spool *Descriptor
	// AccessLog is nil if the configuration has none.
	AccessLog *Descriptor
	// Rehearsal has the engine build all that the configuration needs, and serve none of it.
	Rehearsal bool
}

// Drains is every server that an operator has taken out.
type Drains struct{ Servers []Drain }

// A Drain names one server of an upstream, as the configuration spells both.
type Drain struct{ Upstream, Server string }

// A Name is the last answer that DNS gave for a host.
type Name struct {
	Host      string        `json:"host"`
	Addresses []netip.Addr  `json:"addresses"`
	Overdue   time.Duration `json:"overdue"`
}

// Lists is the compiled address lists, in a sealed memfd, and what each list means.
type Lists struct {
	Table *Descriptor
	Roles lists.Roles
}

// An Event is the answer to a command or, if its ID is zero, a report that nobody asked for.
type Event struct {
	ID        uint64             `json:"id,omitempty"`
	Error     string             `json:"error,omitempty"`
	Report    *Report            `json:"report,omitempty"`
	Upstreams *report.Upstreams  `json:"upstreams,omitempty"`
	Profile   []byte             `json:"profile,omitempty"`
	OverLimit []report.OverLimit `json:"over_limit,omitempty"`
	Offence   *Offence           `json:"offence,omitempty"`
	Mark      *Mark              `json:"mark,omitempty"`
	// Skipped counts the offences, or the marks, that found no room in the engine since the last one.
	Skipped uint64 `json:"skipped,omitempty"`
	Names   []Name `json:"names,omitempty"`
	// Renewed answers a Renewal.
	Renewed []report.Certificate `json:"renewed,omitempty"`
	// Explanation answers an Inquiry.
	Explanation *Explanation `json:"explanation,omitempty"`
	// Scraped asks for the supervisor's figures.
	Scraped bool `json:"scraped,omitempty"`
}

// A Report is the engine's part of `status` and `stats`.
type Report struct {
	Driver   string             `json:"driver"`
	Workers  int                `json:"workers"`
	Warnings []report.Warning   `json:"warnings"`
	Stats    report.EngineStats `json:"stats"`
	// LoadsProblem says why the workers' loads are not published although they should be.
	LoadsProblem string `json:"loads_problem,omitempty"`
	// Unopened counts the RDMA addresses that do not accept. Warnings says why.
	Unopened int `json:"unopened"`
	// Certificates are those that ACME keeps.
	Certificates []report.Certificate `json:"certificates"`
}

// An Offence asks for a ban. It names no prefix and no duration: the supervisor decides those.
type Offence struct {
	Client netip.Addr `json:"client"`
	Limit  string     `json:"limit"`
	// Firewall says that the limit is one of firewall.limits, and not a route's.
	Firewall bool `json:"firewall,omitempty"`
	// Abuse is set in place of a limit, to the kind that earned the ban.
	Abuse string `json:"abuse,omitempty"`
}

// MarkLifetime is how long XDP honours a mark. It is short, because only the connections that then get
// through can show that the source is still over its limit, or that it has earned a ban.
const MarkLifetime = time.Second

// MarksPerSecond is the most that the supervisor takes.
const MarksPerSecond = 20000

// A Mark says that a source has gone over a firewall limit's open connections, or is under it again.
type Mark struct {
	Client netip.Addr `json:"client"`
	Limit  string     `json:"limit"`
	Over   bool       `json:"over"`
}

// A Descriptor is an open file that travels with a command.
type Descriptor struct {
	// Name is for messages.
	Name string
	file *os.File
}

// Pass wraps a file for sending. No file is no descriptor.
func Pass(file *os.File) *Descriptor {
	if file == nil {
		return nil
	}
	return &Descriptor{Name: file.Name(), file: file}
}

// File returns the file, which is open until its command is closed.
func (d *Descriptor) File() (*os.File, error) {
	if d == nil {
		return nil, nil
	}
	if d.file == nil {
		return nil, errors.New("the engine has no descriptor left for " + d.Name + "; raise its limit on open files")
	}
	return d.file, nil
}

// descriptors lists a command's descriptors in the order in which they travel.
func (c *Command) descriptors() []*Descriptor {
	all := c.ACMEFolder.descriptors()
	if c.Lists != nil {
		all = append(all, c.Lists.Table)
	}
	if c.FinalReport != nil {
		all = append(all, c.FinalReport)
	}
	if c.AccessLog != nil {
		all = append(all, c.AccessLog)
	}
	if c.Snapshot != nil {
		if c.Snapshot.Loads != nil {
			all = append(all, c.Snapshot.Loads)
		}
		all = append(all, c.Snapshot.ACMEFolder.descriptors()...)
		if c.Snapshot.Spool != nil {
			all = append(all, c.Snapshot.Spool)
		}
		if c.Snapshot.AccessLog != nil {
			all = append(all, c.Snapshot.AccessLog)
		}
		for _, listener := range c.Snapshot.Config.Bound() {
			for _, address := range listener.Addresses {
				all = append(all, c.Snapshot.Sockets[address]...)
			}
		}
	}
	return all
}

// Close closes the descriptors of a command that was received.
func (c *Command) Close() {
	for _, descriptor := range c.descriptors() {
		if descriptor.file != nil {
			descriptor.file.Close()
		}
	}
}
