package lists

// Roles says what it means for an address to be on each list of a table. A list
// that is only observed has no role.
type Roles struct {
	Allowed Set // firewall.allow, which beats everything
	Blocked Set // firewall.block, which beats all but Allowed
	Exempt  Set // never banned, limited or kept out by a feed; includes Allowed and Trusted
	Trusted Set // believed about the client's address
	Listed  Set // the feeds that block

	ObserveBans bool
}

// Denies reports whether a source on these lists is kept out.
func (r Roles) Denies(set Set, banned bool) bool {
	switch {
	case set&r.Allowed != 0:
		return false
	case set&r.Blocked != 0:
		return true
	}
	return !r.Exempts(set) && (set&r.Listed != 0 || banned && !r.ObserveBans)
}

// Exempts reports whether bans and limits pass a source on these lists by.
func (r Roles) Exempts(set Set) bool { return set&r.Exempt != 0 }

// Trusts reports whether a source on these lists is believed about its clients.
func (r Roles) Trusts(set Set) bool { return set&r.Trusted != 0 }
