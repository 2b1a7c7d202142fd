// Package firewall joins the configuration, the bans and the XDP program, and
// answers the operator's commands about them, inside the daemon or without one.
package firewall

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/balancer"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/bans"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/feeds"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/statefile"
)

// ErrLocked means that another process holds the state, and may soon let go.
var ErrLocked = statefile.ErrLocked

// Options says where the firewall keeps its state.
type Options struct {
	StateDir string // "": store nothing
	PinDir   string // "": pin nothing, and detach on Close
	Logger   *slog.Logger
}

// Firewall is the one writer of the bans and of the kernel's state. Its methods
// may be called from any goroutine, until Close.
type Firewall struct {
	options   Options
	dry       bool // see OpenDry
	store     *bans.Store
	feeds     *feeds.Manager // calls back under its own lock, so never call it under the mutex
	balancers *balancer.Set
	policy    atomic.Pointer[policy]
	onLists   atomic.Pointer[func()]
	// datapath is the kernel's, for those who must not wait for the mutex.
	datapath atomic.Pointer[loader.Datapath]

	mutex  sync.Mutex // guards what follows; never held while lists compile
	kernel *kernel    // nil until something needs it
	state  stateDir
	// Why the last good configuration could not be read or written.
	unreadable, unsaved error
	keepAttachments     bool // for one Apply
	// starting keeps what a start applies from becoming the last good configuration before it serves.
	starting bool
	// wayBack is set during a trial, and stays the last good configuration whatever is applied.
	wayBack *config.Sources
}

// Open takes the state directory, and reads the journal and the last good
// configuration. It leaves the kernel and the feeds alone, so that a command that
// only reads changes nothing. The function DetachAll works where Open fails.
func Open(options Options) (*Firewall, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	f := &Firewall{options: options}
	f.balancers = balancer.New(balancer.Options{StateDir: options.StateDir, Logger: options.Logger})
	c, err := defaults()
	if err != nil {
		return nil, err
	}
	if dir := options.StateDir; dir != "" {
		if f.state.trouble = f.holdState(lockPatience); errors.Is(f.state.trouble, statefile.ErrUnwritable) {
			options.Logger.Warn(f.state.trouble.Error())
		} else if f.state.trouble != nil {
			return nil, f.state.trouble
		}
		if stored, err := loadLastGood(dir); err != nil {
			f.unreadable = fmt.Errorf("cannot use the last good configuration: %w; start the daemon to replace it, or give attach a file with -c", err)
			options.Logger.Warn(f.unreadable.Error())
		} else if stored != nil {
			c = stored
			f.spareOthers(c)
		} else {
			f.state.blank = true
		}
		if f.state.marks, _ = loadUnconfirmed(dir); f.state.marks.Pending {
			options.Logger.Warn("the daemon ended before a change was confirmed, so a pinned program may enforce that change until the next start or attach")
		}
	}
	f.policy.Store(storedPolicy(c, options))
	if f.store, err = bans.Open(options.StateDir, c.Firewall.MaxBans, options.Logger); err != nil {
		f.state.lock.Close()
		return nil, err
	}
	f.feeds = feeds.Open(feeds.Options{StateDir: options.StateDir, Logger: options.Logger, Enforce: f.enforceFeeds})
	if options.StateDir != "" {
		f.state.blank = f.state.blank && !f.store.HasJournal()
		f.keepMending()
	}
	return f, nil
}

// Close saves the automatic bans and lets go. What is pinned keeps filtering.
func (f *Firewall) Close() error {
	f.feeds.Close()
	if f.state.stopMending != nil {
		f.state.stopMending()
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	defer f.state.lock.Close()
	return errors.Join(f.store.Close(), f.releaseKernel())
}

// Apply puts a configuration in force, whole or not at all, and stores it as the
// last good one. Its interfaces are attached, and all others detached. With no
// interfaces and nothing pinned, it needs no privilege.
func (f *Firewall) Apply(c *config.Config) error {
	defer f.logInterfaces(f.Interfaces())
	return f.configure(c, func(next *policy) error {
		if f.keepAttachments {
			return f.filterAsPinned(next)
		}
		if len(c.Interfaces) > 0 {
			return f.filter(next, c.Interfaces, true)
		}
		if err := f.detachAll(); err != nil {
			return err
		}
		return f.releaseKernel()
	})
}

// configure compiles a configuration with its feeds, and adopts it if enforce,
// which runs under the mutex, succeeds.
func (f *Firewall) configure(c *config.Config, enforce func(*policy) error) error {
	return f.feeds.Configure(c.Firewall.Feeds, func(loaded []feeds.Loaded) error {
		next, err := compile(c, loaded, f.policy.Load())
		if err != nil {
			return err
		}
		f.mutex.Lock()
		defer f.mutex.Unlock()
		observed := f.policy.Load().config.Firewall.Observe
		f.state.loss = ""
		f.endObserving(c)
		if err := enforce(next); err != nil {
			return err
		}
		f.adoptPolicy(next)
		if observed {
			f.endObserving(c) // more were earned while the program loaded
		}
		return nil
	})
}

// adoptPolicy makes a policy that the kernel has accepted the one in force.
func (f *Firewall) adoptPolicy(next *policy) {
	f.policy.Store(next)
	f.store.SetCapacity(next.config.Firewall.MaxBans)
	f.unreadable, f.unsaved = nil, nil
	if f.options.StateDir != "" && f.wayBack == nil && !f.starting {
		f.storeLastGood(next.config.Sources)
	}
}

// storeLastGood only notes a failure: a full disk must not keep the daemon from starting.
func (f *Firewall) storeLastGood(sources config.Sources) {
	err := saveLastGood(f.options.StateDir, sources)
	if err != nil {
		err = fmt.Errorf("cannot store the last good configuration: %w; until that works, commands use an older one while no daemon runs", err)
		if f.unsaved == nil {
			f.options.Logger.Warn(err.Error())
		}
	}
	f.unsaved = err
}

// Lists returns the table that Apply or a feed last put in force, and what each
// of its lists means.
func (f *Firewall) Lists() (*lists.Table, lists.Roles) {
	if compiled := f.policy.Load().compiled; compiled != nil {
		return compiled.table, compiled.roles
	}
	return nil, lists.Roles{}
}

// Warnings says what works less well than it should.
func (f *Firewall) Warnings() []report.Warning {
	warnings := append([]report.Warning{}, f.store.Warnings()...)
	warnings = append(warnings, f.feeds.Warnings()...)
	warn := func(code, message string) {
		warnings = append(warnings, report.Warning{Code: code, Message: message})
	}
	for _, nic := range f.Interfaces() {
		if nic.Mode == report.Absent {
			warn("interface_absent", nic.Name+" has gone, and is attached again when it returns")
		} else if nic.Fallback != "" {
			warn("generic_xdp", nic.Name+" is filtered in generic mode, which is slower and turns GRO off, because native mode failed: "+nic.Fallback)
		}
	}
	if datapath := f.datapath.Load(); datapath != nil {
		if err := datapath.CookieProblem(); err != nil {
			warn("syn_cookies", "XDP answers no SYNs, and leaves cookies to the kernel: "+err.Error())
		}
		if err := datapath.ReplyProblem(); err != nil {
			warn("egress_hook", "XDP takes only packets for the host's TCP and connected UDP sockets for replies: "+err.Error())
		}
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if err := cmp.Or(f.unreadable, f.unsaved); err != nil {
		warn("last_good_configuration", err.Error())
	}
	if message := f.stateWarning(); message != "" {
		warn("state_directory", message)
	}
	return warnings
}
