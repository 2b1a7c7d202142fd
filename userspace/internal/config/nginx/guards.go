package nginx

import (
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

var everybody = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}

// An accessList is what allow and deny come to. The two lists share no address, and others match no rule.
type accessList struct {
	allowed, denied []netip.Prefix
	deniesOthers    bool
	allowsOthers    bool
}

func (x *run) accessList() (list accessList) {
	holder := x.conf.nearest("allow", "deny")
	if holder == nil {
		return list
	}
	for _, d := range holder.Block {
		if d.Name != "allow" && d.Name != "deny" || len(d.Args) == 0 || d.Name == "allow" && d.Args[0] == "unix:" {
			continue
		}
		if d.Args[0] == "all" {
			list.deniesOthers, list.allowsOthers = d.Name == "deny", d.Name == "allow"
			break
		}
		x.goByAddress()
		network, err := config.ParsePrefix(d.Args[0])
		switch {
		case err != nil:
			x.refuse(d, "%.80q is not an address or a range", d.Args[0])
		case d.Name == "allow":
			list.allowed = append(list.allowed, subtract(network, list.denied)...)
		default:
			list.denied = append(list.denied, subtract(network, list.allowed)...)
		}
	}
	return list
}

// subtract returns the ranges that make up what is left of a network without the holes.
func subtract(network netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	var inside []netip.Prefix
	for _, hole := range holes {
		if !hole.Overlaps(network) {
			continue
		}
		if hole.Bits() <= network.Bits() {
			return nil
		}
		inside = append(inside, hole)
	}
	if inside == nil {
		return []netip.Prefix{network}
	}
	bits, upper := network.Bits(), network.Addr().AsSlice()
	upper[bits/8] |= 0x80 >> (bits % 8)
	upperStart, _ := netip.AddrFromSlice(upper)
	return append(subtract(netip.PrefixFrom(network.Addr(), bits+1), inside), subtract(netip.PrefixFrom(upperStart, bits+1), inside)...)
}

func spellNetworks(networks []netip.Prefix) (texts []string) {
	for _, network := range networks {
		if network.IsSingleIP() {
			texts = append(texts, network.Addr().String())
		} else {
			texts = append(texts, network.String())
		}
	}
	return texts
}

func (x *run) comesFrom(networks []netip.Prefix) bool {
	return len(networks) > 0 && x.test(is("from", spellNetworks(networks)...))
}

// admit gives the route its guards, or refuses the request.
func (x *run) admit() {
	x.limit()
	list := x.accessList()
	realm := "off"
	if d := x.conf.one("auth_basic"); d != nil && x.conf.one("auth_basic_user_file") != nil {
		realm = x.constant(d, d.Args[0])
	}
	asksPassword, asksServer := realm != "off", x.conf.word("auth_request", "off") != "off"
	switch {
	case x.conf.word("satisfy", "all") == "any" && (asksPassword || asksServer):
		if list.allowsOthers && !x.comesFrom(list.denied) || x.comesFrom(list.allowed) {
			return
		}
		if asksPassword && asksServer {
			x.refuse(x.conf.one("satisfy"), "Cutwater cannot take either a password or another server's word")
		}
	case list.deniesOthers && len(list.allowed) > 0:
		x.route.settings.Set("allow", outline.OneOrAll(spellNetworks(list.allowed)))
	case list.deniesOthers || x.comesFrom(list.denied):
		x.answer(x.conf.directive, http.StatusForbidden)
		return
	}
	if asksPassword {
		file := x.conf.one("auth_basic_user_file")
		x.route.settings.Set("basic_auth", outline.Of("file", x.absolute(x.constant(file, file.Args[0]))).Set("realm", plainRealm(realm)))
	}
	if asksServer {
		x.askServer(x.conf.one("auth_request"))
	}
}

// plainRealm keeps to the characters that Cutwater takes in a realm.
func plainRealm(realm string) string {
	realm = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || r == '"' || r == '\\' {
			return '?'
		}
		return r
	}, realm)
	if realm == "" {
		return "Restricted"
	}
	return realm[:min(len(realm), 128)]
}

// limit applies each kind of limit once to a request, as nginx does.
func (x *run) limit() {
	var limits outline.List
	if !x.isLimited && !x.conf.isOn("limit_req_dry_run") {
		limits = x.rateLimits()
		x.isLimited = len(limits) > 0
	}
	if !x.isCounted && !x.conf.isOn("limit_conn_dry_run") {
		counted := x.concurrentLimits()
		limits, x.isCounted = append(limits, counted...), len(counted) > 0
	}
	if len(limits) > 0 {
		x.route.settings.Set("limit", outline.OneOrAll(limits))
	}
}

func (x *run) rateLimits() (limits outline.List) {
	for _, d := range x.conf.all("limit_req") {
		name, _ := option(d, "zone")
		zone := x.clientZone(d, name)
		if zone == nil {
			continue
		}
		rate, _ := option(zone, "rate")
		written, _ := option(d, "burst")
		burst, _ := strconv.Atoi(written)
		requests := outline.Of("rate", strings.Replace(rate, "r/", "/", 1)).Set("burst", burst+1)
		limits = append(limits, outline.Of("name", x.limitName(name, burst)).Set("requests", requests))
	}
	return limits
}

func (x *run) concurrentLimits() (limits outline.List) {
	for _, d := range x.conf.all("limit_conn") {
		most, err := strconv.ParseUint(d.Args[1], 10, 16)
		if err != nil || most == 0 {
			x.refuse(d, "%.80q is not a number from 1 to 65535", d.Args[1])
		} else if x.clientZone(d, d.Args[0]) != nil {
			name := x.limitName(d.Args[0], int(most))
			if name != d.Args[0] {
				x.report(d, "this zone is used with several numbers, and each gets a count of its own, which lets more through")
			}
			limits = append(limits, outline.Of("name", name).Set("concurrent", int(most)))
		}
	}
	return limits
}

// clientZone returns the zone that d names, or nil if it counts nothing here or cannot be carried over.
func (x *run) clientZone(d *directive, name string) *directive {
	zone := x.zones[name]
	if zone == nil || zone.Name != d.Name+"_zone" {
		x.refuse(d, "no %s_zone is named %.80q", d.Name, name)
		return nil
	}
	key := x.expand(zone.Args[0])
	if len(key) == 0 {
		return nil
	}
	if !key.is("client") {
		x.refuse(zone, "Cutwater's limits count by the client's address alone")
		return nil
	}
	x.goByAddress()
	return zone
}

// limitName sets apart the uses of a zone with another number, since limits of one name must be equal.
func (x *run) limitName(zone string, number int) string {
	if first, found := x.bursts[zone]; !found {
		x.bursts[zone] = number
	} else if first != number {
		return fmt.Sprint(zone, "-", number)
	}
	return zone
}
