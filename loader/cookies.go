package loader

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// CookieMode says when XDP answers SYNs to the Services with cookies.
type CookieMode string

const (
	// CookiesAuto answers while SYNs come faster than the kernel should take them, and
	// nothing on the host needs to see them. So does "".
	CookiesAuto CookieMode = "auto"
	// CookiesAlways answers every SYN that a cookie can stand for.
	CookiesAlways CookieMode = "always"
	// CookiesNever leaves all SYNs to the kernel.
	CookiesNever CookieMode = "never"
)

const (
	timestampsSysctl    = "net.ipv4.tcp_timestamps"
	windowScalingSysctl = "net.ipv4.tcp_window_scaling"
	sackSysctl          = "net.ipv4.tcp_sack"
)

var (
	// The kernel refuses our cookies without the first; without the second,
	// connection tracking calls the ACK invalid, since it never saw the SYN.
	cookieSysctls = []string{"net.ipv4.tcp_syncookies", "net.netfilter.nf_conntrack_tcp_loose"}

	cookieModes = map[CookieMode]xdpCookieMode{
		"":            xdpCookieModeCOOKIES_AUTO,
		CookiesAuto:   xdpCookieModeCOOKIES_AUTO,
		CookiesAlways: xdpCookieModeCOOKIES_ALWAYS,
		CookiesNever:  xdpCookieModeCOOKIES_NEVER,
	}

	// cookieMaps carry over to the next generation, as handshakes do.
	cookieMaps = []string{xdpMapCookieExpiry, xdpMapSynPressure, xdpMapSynAlarms, xdpMapCookiePermit, xdpMapOwnAddresses}

	errNoCookies = errors.New("this kernel cannot turn a cookie from XDP into a connection: " +
		"that takes Linux 6.9 or later, with BTF and SYN cookies built in")
)

// cookies is the half of SYN cookies that is not in the XDP program.
type cookies struct {
	unwanted bool          // by the last policy applied
	wanted   cookieTerms   // by the same
	warden   *cookieWarden // runs from the first time that cookies can be accepted
	acceptor *ebpf.Program // for tcx; no policy changes it, so it is loaded once
	tooOld   bool          // the kernel has refused it for good
	problem  error
}

// CookieProblem says why XDP leaves SYNs to the kernel although the policy asks
// for cookies, or returns nil. What only holds back CookiesAuto is reported during
// a flood and for two minutes after it, since nothing is amiss at other times.
func (d *Datapath) CookieProblem() error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.cookies.problem != nil || d.cookies.unwanted || !d.cookies.wanted.auto {
		return d.cookies.problem
	}
	return d.cookies.warden.obstacle()
}

func (c *cookies) follow(policy Policy) {
	c.unwanted, c.wanted = !policy.wantsCookies(), policy.cookieTerms()
}

func (c *cookies) close() {
	c.dismissWarden()
	c.acceptor.Close()
}

// dismissWarden takes the acceptor off the unfiltered interfaces. refreshCookies starts another warden.
func (c *cookies) dismissWarden() {
	c.warden.stop()
	c.warden = nil
}

func (p Policy) wantsCookies() bool { return p.SYNCookies != CookiesNever && len(p.Services) > 0 }

// setCookiePolicy turns off, and so hides from the verifier, what the kernel lacks.
func (p Policy) setCookiePolicy(spec *ebpf.CollectionSpec) error {
	mode, known := cookieModes[p.SYNCookies]
	if !known {
		return fmt.Errorf("unknown mode %q for SYN cookies: use auto, always or never", p.SYNCookies)
	}
	if !p.wantsCookies() || !canMakeCookies() {
		mode = xdpCookieModeCOOKIES_NEVER
	}
	answered := spec.Maps[xdpMapAnsweredSyns]
	if mode == xdpCookieModeCOOKIES_AUTO {
		answered.MaxEntries = answeredBuckets()
	}
	return spec.Variables[xdpVarCookiePolicy].Set(xdpCookiePolicy{
		AnsweredBuckets: answered.MaxEntries,
		Mode:            uint32(mode),
		Timestamps:      !isTurnedOff(timestampsSysctl),
		WindowScaling:   !isTurnedOff(windowScalingSysctl),
		Sack:            !isTurnedOff(sackSysctl),
	})
}

// answeredBuckets hold a million answers for each CPU, in 2 MiB. That is about what the
// kernel could have given in the second after which a client repeats its SYN.
func answeredBuckets() uint32 {
	const bucketsPerCPU, maxCPUs = 1 << 15, 8
	return bucketsPerCPU * uint32(min(runtime.NumCPU(), maxCPUs))
}

func canMakeCookies() bool {
	return features.HaveProgramHelper(ebpf.XDP, asm.FnTcpRawGenSyncookieIpv4) == nil
}

// isTurnedOff is false for a sysctl that this kernel does not have.
func isTurnedOff(sysctl string) bool {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(sysctl, ".", "/"))
	return string(value) == "0\n"
}

func checkSysctls(needed []string) error {
	for _, sysctl := range needed {
		if isTurnedOff(sysctl) {
			return fmt.Errorf("the sysctl %s is 0: set it to 1, its default, and reload", sysctl)
		}
	}
	return nil
}

// refreshCookies lets XDP answer for the host's present addresses if every
// client's ACK would be accepted, and otherwise for none. A failure stops no
// filtering, so it is only noted.
func (d *Datapath) refreshCookies() {
	d.cookies.problem = nil
	if d.usable() != nil || d.cookies.unwanted {
		return
	}
	var addresses map[xdpDestinationKey]bool
	err := d.acceptEverywhere()
	if err == nil {
		err = d.briefWarden()
	}
	if err == nil {
		addresses, err = ownAddresses()
	}
	d.cookies.problem = errors.Join(err, d.current.answerFor(addresses))
}

// pauseCookies lasts until refreshCookies.
func (d *Datapath) pauseCookies() error { return d.current.answerFor(nil) }

func (d *Datapath) acceptEverywhere() error {
	if err := d.cookies.load(d.current.maps[xdpMapCookieExpiry]); err != nil {
		return err
	}
	if err := checkSysctls(cookieSysctls); err != nil {
		return err
	}
	for name, nic := range d.nics {
		err := nic.accept(d.cookies.acceptor, d.pins)
		if errors.Is(err, unix.EEXIST) { // a flood began while the interface was unfiltered
			d.cookies.dismissWarden()
			err = nic.accept(d.cookies.acceptor, d.pins)
		}
		if err != nil {
			return fmt.Errorf("attach to tcx ingress of %q: %w", name, err)
		}
	}
	return nil
}

func (c *cookies) load(expiry *ebpf.Map) error {
	if c.acceptor != nil {
		return nil
	}
	if c.tooOld || !canMakeCookies() {
		return errNoCookies
	}
	var programs acceptPrograms
	err := loadAcceptObjects(&programs, &ebpf.CollectionOptions{
		MapReplacements: map[string]*ebpf.Map{acceptMapCookieExpiry: expiry},
		Cache:           kernelTypes(),
	})
	if c.tooOld = errors.Is(err, ebpf.ErrNotSupported); c.tooOld {
		return errNoCookies
	} else if err != nil {
		return fmt.Errorf("load the tcx program: %w", err)
	}
	c.acceptor = programs.CutwaterAccept
	return nil
}

// accept runs the acceptor on the interface, in place of any adopted one. On a
// bond it sees what all members receive.
func (n *nic) accept(acceptor *ebpf.Program, pins *pinDir) error {
	index := n.index()
	if index == 0 {
		return nil
	}
	if n.tcx != nil {
		if err := n.tcx.Update(acceptor); !errors.Is(err, unix.ENOLINK) {
			return err
		}
	}
	attached, err := attachAcceptor(acceptor, index)
	if err != nil {
		return err
	}
	if err := errors.Join(n.unhookTCX(), pins.setTCX(n.name, attached)); err != nil {
		return errors.Join(err, attached.Detach(), attached.Close())
	}
	n.tcx = attached
	return nil
}

// attachAcceptor goes first in line, since another program may end the chain.
func attachAcceptor(acceptor *ebpf.Program, index int) (link.Link, error) {
	return link.AttachTCX(link.TCXOptions{Program: acceptor, Interface: index, Attach: ebpf.AttachTCXIngress, Anchor: link.Head()})
}

func (n *nic) unhookTCX() error {
	if n.tcx == nil {
		return nil
	}
	return errors.Join(n.tcx.Detach(), n.closeTCX())
}

func (n *nic) closeTCX() error {
	attached := n.tcx
	if n.tcx = nil; attached == nil {
		return nil
	}
	return attached.Close()
}
