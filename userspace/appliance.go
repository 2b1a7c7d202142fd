// Package userspace is the appliance as its command line sees it: it runs the
// daemon, checks a configuration, and asks or changes the firewall.
//
// An [Appliance] has a method for each command that needs an installation.
// [Appliance.Run] is the daemon, and most others ask it over its control socket.
// Those for bans, interfaces, counters and verdicts act on the pins and the
// journal themselves if no daemon runs. [Check] and [ParseFeed] need no installation.
//
// As JSON, an answer is what its command prints with --json. Answers may gain fields.
package userspace

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// ConfigError is all that is wrong with a configuration, one "FILE:LINE: message" a line.
type ConfigError = config.Errors

// Appliance is one installation of Cutwater, running or not, known by its directories.
type Appliance struct {
	RunDir   string // the control socket
	StateDir string // bans and the last good configuration
	PinDir   string // pinned links and maps, in a BPF file system
}

// DefaultAppliance returns the system's directories for root, and the XDG ones for
// other users. A directory is empty if the environment does not say where it is.
func DefaultAppliance() Appliance { return defaultAppliance(os.Geteuid(), os.Getenv) }

func defaultAppliance(user int, getenv func(string) string) Appliance {
	appliance := Appliance{RunDir: "/run/cutwater", StateDir: "/var/lib/cutwater", PinDir: "/sys/fs/bpf/cutwater"}
	if user == 0 {
		return appliance
	}
	under := func(variable, below, otherwise string) string {
		if base := getenv(variable); filepath.IsAbs(base) { // XDG calls a relative path invalid
			return filepath.Join(base, below)
		}
		return otherwise
	}
	appliance.StateDir = under("XDG_STATE_HOME", "cutwater", under("HOME", ".local/state/cutwater", ""))
	appliance.RunDir = under("XDG_RUNTIME_DIR", "cutwater", appliance.StateDir)
	return appliance
}

// complete refuses an empty directory, which would mean "here" or "store nothing".
func (a Appliance) complete() error {
	if a.RunDir == "" || a.StateDir == "" || a.PinDir == "" {
		return errors.New("a directory is not known: set HOME, or give --run-dir, --state-dir and --pin-dir a value")
	}
	return nil
}

// Version returns the version that the Go toolchain stamped on this binary.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

// ParseDuration reads a duration as the configuration file spells it: 30s, 10m, 7d.
func ParseDuration(text string) (time.Duration, error) { return config.ParseDuration(text) }

// ParsePrefix reads an address or a CIDR as the configuration file spells it, and
// returns it masked and never IPv4-mapped.
func ParsePrefix(text string) (netip.Prefix, error) { return config.ParsePrefix(text) }
