package netfilter

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

const (
	// maxPorts are followed one by one. With more, no rule's port is taken as known.
	maxPorts = 64
	// maxSteps bounds the rules visited in one check.
	maxSteps = 100_000

	verdictAccept = 1 // NF_ACCEPT
	anyPort       = 0
)

// CheckRules fails unless nftables, and so iptables-nft, surely accepts every TCP packet to
// these ports and every reply unchanged, whatever their addresses, flags and tracked state.
// The state cannot be known: an ACK is invalid if its ports were lately in use.
func CheckRules(ports []Ports) error {
	socket, err := nl.Subscribe(unix.NETLINK_NETFILTER)
	if errors.Is(err, unix.EPROTONOSUPPORT) {
		return nil
	} else if err != nil {
		return fmt.Errorf("ask for the nftables rules: %w", err)
	}
	defer socket.Close()
	rules := &ruleset{map[int]*nl.SocketHandle{unix.NETLINK_NETFILTER: {Socket: socket}}, map[object][]attributes{}}
	chains, err := rules.baseChains()
	if err != nil {
		return fmt.Errorf("list the nftables chains: %w", err)
	}
	w := walk{ruleset: rules}
	for _, chain := range chains {
		// Any such chain, on any hook, turns on nf_nat_ipv4_local_in or its twin. That takes
		// the ACK's socket away again, since the kernel has not yet written the ports into it.
		if chain.translates {
			return fmt.Errorf("NAT is on for the nftables chain %q, and may drop the connection that a cookie opens", chain)
		}
		for _, w.packet = range chain.packets(eachPort(ports)) {
			if err := w.enter(chain); err != nil {
				return err
			}
		}
	}
	return nil
}

func eachPort(ranges []Ports) (ports []uint16) {
	for _, span := range ranges {
		for port := int(span.First); port <= int(span.Last) && len(ports) <= maxPorts; port++ {
			if !slices.Contains(ports, uint16(port)) {
				ports = append(ports, uint16(port))
			}
		}
	}
	if len(ports) > maxPorts {
		return []uint16{anyPort}
	}
	return ports
}

// packet is all that is known of a handshake's TCP packet.
type packet struct {
	ipv6 bool
	port uint16 // of the destination
}

// packets returns those that pass the chain's hook.
func (c baseChain) packets(ports []uint16) (packets []packet) {
	leaving := c.hook == unix.NF_INET_LOCAL_OUT || c.hook == unix.NF_INET_POST_ROUTING
	switch {
	case c.family == unix.NFPROTO_ARP:
		return nil
	case c.family == unix.NFPROTO_NETDEV:
		leaving = c.hook != unix.NF_NETDEV_INGRESS
	case c.hook == unix.NF_INET_FORWARD: // a bridge's hooks have the same numbers
		return nil
	}
	if leaving {
		ports = []uint16{anyPort}
	}
	for _, port := range ports {
		if c.family != unix.NFPROTO_IPV6 {
			packets = append(packets, packet{false, port})
		}
		if c.family != unix.NFPROTO_IPV4 {
			packets = append(packets, packet{true, port})
		}
	}
	return packets
}

// walk follows a packet down every path that it may take.
type walk struct {
	*ruleset
	packet
	steps int
}

func (w *walk) enter(chain baseChain) error {
	returns, err := w.follow(chain.object)
	if err == nil && returns && !chain.accepts {
		return fmt.Errorf("the policy of the nftables chain %q may drop a handshake%s", chain, w.destination())
	}
	return err
}

func (p packet) destination() string {
	if p.port == anyPort {
		return ""
	}
	return fmt.Sprint(" for port ", p.port)
}

// follow says whether the packet may come back from the chain, and fails if it may be harmed there.
func (w *walk) follow(chain object) (returns bool, err error) {
	rules, err := w.rules(chain)
	if err != nil {
		return false, err
	}
	for index, rule := range rules {
		if w.steps++; w.steps > maxSteps {
			return false, errors.New("nftables has too many rules to tell what they do to a handshake")
		}
		applies, effect := w.read(chain, rule)
		if applies == no || effect.kind == carryOn {
			continue
		}
		comesBack := false
		switch effect.kind {
		case harm:
			return false, fmt.Errorf("rule %d of the nftables chain %q may drop or alter a handshake%s", index+1, chain, w.destination())
		case leave:
			returns = true
		case jump, goTo: // the kernel allows no loops
			if comesBack, err = w.follow(chain.sibling(effect.chain)); err != nil {
				return false, err
			}
			if effect.kind == goTo {
				returns, comesBack = returns || comesBack, false
			}
		}
		if applies == yes && !comesBack {
			return returns, nil
		}
	}
	return true, nil
}
