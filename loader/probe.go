package loader

import (
	"net/netip"
)

// Support says what the kernel would let this process do. An error says what is lacking.
type Support struct {
	// Privileges names missing capabilities. If it is set, only Pins was tried.
	Privileges error
	// Pins says why the pin directory cannot serve.
	Pins error
	// Program is the kernel's refusal of the XDP program. If it is set, what follows was not tried.
	Program error
	// Cookies leaves out the sysctls that cookies need.
	Cookies error
	Lookup  error
}

// Probe loads each program and drops it again. It attaches and pins nothing.
func Probe(pinDir string) Support {
	support := Support{Privileges: checkPrivileges(), Pins: checkBPFFS(pinDir)}
	if support.Privileges != nil {
		return support
	}
	// With a service, so that the verifier sees the code for cookies.
	service := netip.AddrPortFrom(netip.IPv4Unspecified(), 80)
	g, err := buildGeneration(Policy{Services: []netip.AddrPort{service}}, nil, nil)
	if support.Program = err; err != nil {
		return support
	}
	defer g.close()
	var c cookies
	if support.Cookies = c.load(g.maps[xdpMapCookieExpiry]); support.Cookies == nil {
		c.acceptor.Close()
	}
	support.Lookup = CheckLookup()
	return support
}
