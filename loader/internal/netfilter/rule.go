package netfilter

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// truth is ordered, so that min is "and".
type truth int

const (
	no truth = iota
	maybe
	yes
)

func known(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

func (t truth) unless(inverted bool) truth {
	if inverted {
		return yes - t
	}
	return t
}

type effectKind int

const (
	carryOn effectKind = iota
	accept
	leave
	jump
	goTo
	harm
)

// effect is what a rule does to a packet that it matches.
type effect struct {
	kind  effectKind
	chain string
}

// read says whether a rule applies to the packet, and with what effect.
func (w *walk) read(chain object, rule attributes) (applies truth, _ effect) {
	// Only the last load is kept, so that registers which overlap cannot mislead.
	var register int
	var loaded []byte // nil if unknown
	value := func(source int) []byte {
		if source != register {
			return nil
		}
		return loaded
	}
	applies = yes
	for _, expression := range rule.all {
		name, data := expression.text(unix.NFTA_EXPR_NAME), expression.get(unix.NFTA_EXPR_DATA)
		result := effect{}
		switch name {
		case "meta":
			register, loaded = data.number(unix.NFTA_META_DREG), w.meta(data.number(unix.NFTA_META_KEY))
			result = harmIf(register == absent)
		case "payload":
			register, loaded = data.number(unix.NFTA_PAYLOAD_DREG), w.payload(data)
			result = harmIf(register == absent)
			if loaded == nil {
				applies = min(applies, maybe) // a load beyond the packet's end ends the rule
			}
		case "ct":
			loaded, applies, result = nil, min(applies, maybe), harmIf(data.number(unix.NFTA_CT_DREG) == absent)
		case "exthdr":
			loaded, applies, result = nil, min(applies, maybe), harmIf(data.number(unix.NFTA_EXTHDR_DREG) == absent)
		case "bitwise", "byteorder", "fib", "rt":
			loaded, applies = nil, min(applies, maybe)
		case "cmp":
			applies = min(applies, compare(value(data.number(unix.NFTA_CMP_SREG)), data.number(unix.NFTA_CMP_OP), data.get(unix.NFTA_CMP_DATA)))
		case "range":
			key := value(data.number(unix.NFTA_RANGE_SREG))
			within := min(compare(key, unix.NFT_CMP_GTE, data.get(unix.NFTA_RANGE_FROM_DATA)), compare(key, unix.NFT_CMP_LTE, data.get(unix.NFTA_RANGE_TO_DATA)))
			applies = min(applies, within.unless(data.number(unix.NFTA_RANGE_OP) == unix.NFT_RANGE_NEQ))
		case "lookup":
			found := w.holds(chain.sibling(data.text(unix.NFTA_LOOKUP_SET)), value(data.number(unix.NFTA_LOOKUP_SREG)))
			applies = min(applies, found.unless(data.number(unix.NFTA_LOOKUP_FLAGS)&unix.NFT_LOOKUP_F_INV != 0))
			if target := data.number(unix.NFTA_LOOKUP_DREG); target != absent {
				loaded, result = nil, harmIf(target == unix.NFT_REG_VERDICT)
			}
		case "match":
			applies = min(applies, w.match(data.text(unix.NFTA_MATCH_NAME), data.number(unix.NFTA_MATCH_REV), data.get(unix.NFTA_MATCH_INFO)))
		case "target":
			target := data.text(unix.NFTA_TARGET_NAME)
			result = harmIf(target != "LOG" && target != "NFLOG")
		case "immediate":
			if loaded = nil; data.number(unix.NFTA_IMMEDIATE_DREG) == unix.NFT_REG_VERDICT {
				result = verdictEffect(data.get(unix.NFTA_IMMEDIATE_DATA).get(unix.NFTA_DATA_VERDICT))
			}
		case "limit":
			applies = min(applies, maybe)
		case "counter", "log":
		default:
			result.kind = harm
		}
		if applies == no || result.kind != carryOn {
			return applies, result
		}
	}
	return applies, effect{}
}

func harmIf(acts bool) effect {
	if acts {
		return effect{kind: harm}
	}
	return effect{}
}

func verdictEffect(verdict attributes) effect {
	chain := verdict.text(unix.NFTA_VERDICT_CHAIN)
	switch verdict.number(unix.NFTA_VERDICT_CODE) {
	case unix.NFT_CONTINUE:
		return effect{}
	case verdictAccept:
		return effect{kind: accept}
	case unix.NFT_RETURN:
		return effect{kind: leave}
	case unix.NFT_JUMP:
		return effect{jump, chain}
	case unix.NFT_GOTO:
		return effect{goTo, chain}
	}
	return effect{kind: harm}
}

func (p packet) meta(key int) []byte {
	family, etherType := byte(unix.NFPROTO_IPV4), uint16(unix.ETH_P_IP)
	if p.ipv6 {
		family, etherType = unix.NFPROTO_IPV6, unix.ETH_P_IPV6
	}
	switch key {
	case unix.NFT_META_L4PROTO:
		return []byte{unix.IPPROTO_TCP}
	case unix.NFT_META_NFPROTO:
		return []byte{family}
	case unix.NFT_META_PROTOCOL:
		return binary.BigEndian.AppendUint16(nil, etherType)
	}
	return nil
}

// payload relies on XDP's answering no SYN with an IPv6 extension header.
func (p packet) payload(load attributes) []byte {
	type field struct{ base, offset, size int }
	protocol := field{unix.NFT_PAYLOAD_NETWORK_HEADER, 9, 1}
	if p.ipv6 {
		protocol.offset = 6
	}
	switch (field{load.number(unix.NFTA_PAYLOAD_BASE), load.number(unix.NFTA_PAYLOAD_OFFSET), load.number(unix.NFTA_PAYLOAD_LEN)}) {
	case protocol:
		return []byte{unix.IPPROTO_TCP}
	case field{unix.NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2}:
		if p.port != anyPort {
			return binary.BigEndian.AppendUint16(nil, p.port)
		}
	}
	return nil
}

func compare(value []byte, operator int, data attributes) truth {
	operand := data.get(unix.NFTA_DATA_VALUE)
	if value == nil || len(value) != len(operand) {
		return maybe
	}
	switch order := bytes.Compare(value, operand); operator {
	case unix.NFT_CMP_EQ, unix.NFT_CMP_NEQ:
		return known(order == 0).unless(operator == unix.NFT_CMP_NEQ)
	case unix.NFT_CMP_LT, unix.NFT_CMP_GTE:
		return known(order < 0).unless(operator == unix.NFT_CMP_GTE)
	case unix.NFT_CMP_GT, unix.NFT_CMP_LTE:
		return known(order > 0).unless(operator == unix.NFT_CMP_LTE)
	}
	return maybe
}
