// Package match decides which route takes a request, for listeners of every protocol and for `check`.
//
// Each kind of matcher has a file of its own, a field in Set and a line in Set.Compile.
package match

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/protocols/message"
)

// A Request is what matchers see of an HTTP request, a TCP connection or an RPC call.
type Request struct {
	Host   []byte // in lower case, with no port, brackets or trailing dot
	Path   []byte // decoded, with repeated slashes merged
	Method string
	// Folded is nil, or else AppendFolded of Path: then the case of paths and methods is ignored.
	Folded []byte
	Client netip.Addr // not valid on a Unix socket
	// Message is read only for its header, its authority, its upgrade and its peer. Only HTTP has one.
	Message  *message.Request
	URI      []byte // the target as received
	Query    []byte // of the current target: undecoded, with no "?"
	Rerouted bool
	// ServerName may wait for the client, so it is called only when the outcome depends on it.
	ServerName func() string
	RPCMethod  uint32
	// Disk is asked only when the outcome depends on it. See DiskErr.
	Disk Disk
	// Sender, if set, makes costly matching take turns with the other requests of the Worker. See Finish.
	Sender Sender
	Worker int

	effort  effort
	diskErr error
}

// A Matcher is one entry of one of a route's matching keys.
type Matcher interface {
	Holds(r *Request) bool
	// Covers reports that it holds whenever other does. In doubt it says no.
	Covers(other Matcher) bool
	// Excludes reports that it never holds when other does. In doubt it says no, and other is asked in turn.
	Excludes(other Matcher) bool
	// Label names it in metrics, or is empty.
	Label() string
	Traits() Traits
}

// Traits are what routers must know of a matcher besides its outcome.
type Traits uint8

// The traits of a matcher.
const (
	// ReadsPath marks a matcher that is not meant for CONNECT requests, which have no path.
	ReadsPath Traits = 1 << iota
	// HeedsCase marks a matcher that may hold for more requests if they have Folded.
	HeedsCase
	// CaseExcludes marks a matcher that may also hold for fewer. Ignoring case can then lead to any later route.
	CaseExcludes
)

// Set holds a route's matchers as plain data. Each list that is not empty must hold, and holds if any
// of its entries does. Add new fields at the end, because the names of unnamed limits depend on the order.
type Set struct {
	// Hosts are lower case, with no port, brackets or trailing dot. They may be patterns: see CoversName.
	Hosts []string
	// Paths are prefixes by whole segments: percent-decoded, with repeated slashes merged and no slash
	// at the end, except for "/" itself.
	Paths []string
	// ExactPaths are percent-decoded, with repeated slashes merged.
	ExactPaths []string
	// PathRegexps compile with package regexp, and are not anchored.
	PathRegexps []string
	Methods     []string // upper case
	From        []netip.Prefix
	// SNI holds TLS server names, written as Hosts are. Only on tcp listeners.
	SNI []string
	// RPCMethods are only on rpc listeners.
	RPCMethods []RPCMethods
	// Contents must all hold.
	Contents []Content
	Rerouted []bool
	// Not holds sets of which none may hold.
	Not    []Set
	Exists []Exists
}

// Compile returns the conditions in the order that they are tested and labelled.
func (s Set) Compile() All { return s.compile(setting{stance: literal}) }

// CompileRefusal is Compile for a route that refuses. Its conditions also hold for a request that meets
// them only as some servers read it, and an exception under Not must hold for every reading.
func (s Set) CompileRefusal() All { return s.compile(setting{stance: broad}) }

func (s Set) compile(in setting) All {
	conditions := slices.DeleteFunc(All{
		anyOf(s.Hosts, newHost),
		anyOf(s.Methods, newMethod),
		anyOf(s.Paths, newPathPrefix),
		anyOf(s.ExactPaths, newExactPath),
		anyOf(s.PathRegexps, in.newPathRegexp),
		anyOf(s.From, newFrom),
		anyOf(s.SNI, newServerName),
		anyOf(s.RPCMethods, func(methods RPCMethods) Matcher { return methods }),
		anyOf(s.Rerouted, newRerouted),
	}, func(key Any) bool { return len(key) == 0 })
	for _, content := range s.Contents {
		conditions = append(conditions, Any{newValueMatcher(content, in.stance)})
	}
	var onDisk All // tested last
	if len(s.Exists) > 0 {
		onDisk = All{anyOf(s.Exists, newExists)}
	}
	for _, excluded := range s.Not {
		key := Any{&not{excluded.compile(in.opposite())}}
		if len(excluded.Roots()) > 0 {
			onDisk = append(onDisk, key)
		} else {
			conditions = append(conditions, key)
		}
	}
	conditions = append(conditions, onDisk...)
	return append(make(All, 0, len(conditions)+1), conditions...) // most routes add a Tunnel
}

// Any is the entries of one key, of which one must hold. It is never empty.
type Any []Matcher

func anyOf[T any, M Matcher](entries []T, compile func(T) M) (key Any) {
	for _, entry := range entries {
		key = append(key, compile(entry))
	}
	return key
}

func (key Any) holds(r *Request) bool {
	for _, entry := range key {
		if entry.Holds(r) {
			return true
		}
	}
	return false
}

// All is the conditions of a route, or of a route and its groups. With none, it holds.
type All []Any

// Holds reports whether the request meets every condition.
func (a All) Holds(r *Request) bool {
	for _, key := range a {
		if !key.holds(r) {
			return false
		}
	}
	return true
}

// Has reports whether any of the matchers has the trait.
func (a All) Has(trait Traits) bool {
	for _, key := range a {
		if slices.ContainsFunc(key, func(entry Matcher) bool { return entry.Traits()&trait != 0 }) {
			return true
		}
	}
	return false
}

// Label joins the labels of each condition's first entry.
func (a All) Label() string {
	var words []string
	for _, key := range a {
		if label := key[0].Label(); label != "" {
			words = append(words, label)
		}
	}
	return strings.Join(words, " ")
}
