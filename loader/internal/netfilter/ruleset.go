package netfilter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

const headerSize = 4 // of struct nfgenmsg

// attributes is a run of netlink attributes. One that is missing or malformed reads as empty.
type attributes []byte

// all yields each attribute's type and value.
func (a attributes) all(yield func(uint16, attributes) bool) {
	for len(a) >= unix.SizeofNlAttr {
		size := int(binary.NativeEndian.Uint16(a))
		kind := binary.NativeEndian.Uint16(a[2:]) & nl.NLA_TYPE_MASK
		if size < unix.SizeofNlAttr || size > len(a) || !yield(kind, a[unix.SizeofNlAttr:size]) {
			return
		}
		a = a[min(len(a), (size+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1)):]
	}
}

func (a attributes) get(wanted uint16) attributes {
	for kind, value := range a.all {
		if kind == wanted {
			return value
		}
	}
	return nil
}

func (a attributes) text(kind uint16) string { return strings.TrimRight(string(a.get(kind)), "\x00") }

// absent is the number of an attribute that is not there.
const absent = -1 << 31

func (a attributes) number(kind uint16) int {
	if value := a.get(kind); len(value) == 4 {
		return int(int32(binary.BigEndian.Uint32(value)))
	}
	return absent
}

// object names a chain or a set.
type object struct {
	family      uint8
	table, name string
}

var familyNames = map[uint8]string{
	unix.NFPROTO_INET: "inet", unix.NFPROTO_IPV4: "ip", unix.NFPROTO_IPV6: "ip6", unix.NFPROTO_NETDEV: "netdev", unix.NFPROTO_BRIDGE: "bridge",
}

func (o object) String() string { return familyNames[o.family] + " " + o.table + " " + o.name }

func (o object) sibling(name string) object { return object{o.family, o.table, name} }

// baseChain is a chain on a hook.
type baseChain struct {
	object
	hook       int
	accepts    bool // by its policy
	translates bool
}

// ruleset reads from the kernel only the chains that a packet can reach, and each only once.
type ruleset struct {
	sockets map[int]*nl.SocketHandle
	chains  map[object][]attributes // the expressions of each rule
}

func (r *ruleset) ask(family uint8, message, flags int, arguments ...*nl.RtAttr) ([][]byte, error) {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|message, flags)
	request.Sockets = r.sockets
	request.AddData(&nl.Nfgenmsg{NfgenFamily: family})
	for _, argument := range arguments {
		request.AddData(argument)
	}
	return request.Execute(unix.NETLINK_NETFILTER, 0)
}

func textAttribute(kind int, text string) *nl.RtAttr {
	return nl.NewRtAttr(kind, nl.ZeroTerminated(text))
}

func (r *ruleset) baseChains() (chains []baseChain, err error) {
	replies, err := r.ask(unix.NFPROTO_UNSPEC, unix.NFT_MSG_GETCHAIN, unix.NLM_F_DUMP)
	if errors.Is(err, unix.EINVAL) {
		return nil, nil // netfilter's netlink has no nftables behind it
	}
	for _, reply := range replies {
		chain := attributes(reply[headerSize:])
		if hook := chain.get(unix.NFTA_CHAIN_HOOK); hook != nil {
			chains = append(chains, baseChain{
				object{reply[0], chain.text(unix.NFTA_CHAIN_TABLE), chain.text(unix.NFTA_CHAIN_NAME)},
				hook.number(unix.NFTA_HOOK_HOOKNUM),
				chain.number(unix.NFTA_CHAIN_POLICY) == verdictAccept,
				chain.text(unix.NFTA_CHAIN_TYPE) == "nat",
			})
		}
	}
	return chains, err
}

func (r *ruleset) rules(chain object) ([]attributes, error) {
	if rules, known := r.chains[chain]; known {
		return rules, nil
	}
	replies, err := r.ask(chain.family, unix.NFT_MSG_GETRULE, unix.NLM_F_DUMP,
		textAttribute(unix.NFTA_RULE_TABLE, chain.table), textAttribute(unix.NFTA_RULE_CHAIN, chain.name))
	if err != nil {
		return nil, fmt.Errorf("read the nftables chain %q: %w", chain, err)
	}
	var rules []attributes
	for _, reply := range replies {
		rules = append(rules, attributes(reply[headerSize:]).get(unix.NFTA_RULE_EXPRESSIONS))
	}
	r.chains[chain] = rules
	return rules, nil
}

// holds knows only the sets written inside a rule, since others can change unannounced.
func (r *ruleset) holds(set object, key []byte) truth {
	if key == nil || !strings.HasPrefix(set.name, "__set") {
		return maybe
	}
	const catchAll = 2 // NFT_SET_ELEM_CATCHALL
	exact := nl.NewRtAttr(unix.NFTA_SET_ELEM_KEY|unix.NLA_F_NESTED, nil)
	exact.AddRtAttr(unix.NFTA_DATA_VALUE, key)
	return max(r.finds(set, exact), r.finds(set, nl.NewRtAttr(unix.NFTA_SET_ELEM_FLAGS, nl.BEUint32Attr(catchAll))))
}

func (r *ruleset) finds(set object, element *nl.RtAttr) truth {
	elements := nl.NewRtAttr(unix.NFTA_SET_ELEM_LIST_ELEMENTS|unix.NLA_F_NESTED, nil)
	elements.AddRtAttr(unix.NFTA_LIST_ELEM|unix.NLA_F_NESTED, nil).AddChild(element)
	_, err := r.ask(set.family, unix.NFT_MSG_GETSETELEM, 0,
		textAttribute(unix.NFTA_SET_ELEM_LIST_TABLE, set.table), textAttribute(unix.NFTA_SET_ELEM_LIST_SET, set.name), elements)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return maybe // as for a key that is only a part of the set's
	}
	return known(err == nil)
}
