package config

import (
	"fmt"
	"slices"
	"strings"
)

const (
	maxTrustedHeaders = 64
	// MaxForwardingName bounds the names of Forwarding, in bytes.
	MaxForwardingName = 63
)

// Forwarding says which of a trusted proxy's fields are believed. Names are as the file spells them.
type Forwarding struct {
	ClientHeader   string   // names the client; empty if none does
	TrustedHeaders []string // pass on to upstreams
}

func decodeForwarding(top *section) Forwarding {
	forwarding := Forwarding{ClientHeader: "X-Forwarded-For"}
	if header := top.get("client_header"); header.isOff() {
		forwarding.ClientHeader = ""
	} else {
		read(header, &forwarding.ClientHeader, parseForwardingName)
	}
	trusted := top.get("trusted_headers")
	if trusted.isOff() {
		return forwarding
	}
	for _, item := range trusted.list() {
		if name, ok := parse(item, parseForwardingName); ok {
			forwarding.TrustedHeaders = append(forwarding.TrustedHeaders, name)
		}
	}
	if len(forwarding.TrustedHeaders) > maxTrustedHeaders {
		trusted.fail("has more than %d names", maxTrustedHeaders)
	}
	return forwarding
}

func parseForwardingName(name string) (string, error) {
	switch lower := strings.ToLower(name); {
	case !tokenPattern.MatchString(name) || strings.Contains(name, "*") || len(name) > MaxForwardingName:
		return "", fmt.Errorf("%s is not one header's name of up to %d bytes", quote(name), MaxForwardingName)
	case lower == "host" || slices.Contains(framingHeaders, lower):
		return "", fmt.Errorf("%s is part of the protocol, and no proxy's word about its client", name)
	}
	return name, nil
}
