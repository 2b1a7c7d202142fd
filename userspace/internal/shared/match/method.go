package match

import (
	"net/http"
	"strings"
)

// A method is an entry of the key "methods". GET includes HEAD, which servers answer with the same code.
type method string

func newMethod(name string) method { return method(name) }

func (m method) includes(name string) bool {
	return name == string(m) || m == http.MethodGet && name == http.MethodHead
}

func (m method) Holds(r *Request) bool {
	return m.includes(r.Method) || r.Folded != nil && m.includes(strings.ToUpper(r.Method))
}

func (m method) Covers(other Matcher) bool {
	name, ok := other.(method)
	return ok && m.includes(string(name))
}

func (m method) Excludes(other Matcher) bool {
	name, ok := other.(method)
	return ok && !m.Covers(name) && !name.Covers(m)
}

func (m method) Label() string { return string(m) }

func (method) Traits() Traits { return HeedsCase }
