package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestImportKeepsThePrecedenceOfRandomLocations(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			servers, requests := randomServers(seed, 40)
			c := newNginxCase(t, "-- files --\nwww/index.html\n-- http.conf --\n"+strings.Join(servers, "")+"-- requests --\n"+requests)
			theirs := c.askNginx()
			wantEveryKindToWin(t, theirs)
			c.compare(theirs)
			if t.Failed() {
				t.Log(strings.Join(servers, ""))
			}
		})
	}
}

// wantEveryKindToWin keeps the generator honest.
func wantEveryKindToWin(t *testing.T, answers []facts) {
	t.Helper()
	all := fmt.Sprintf("%q", answers)
	kinds := []string{`"301"`, `"404"`, `"app got GET`}
	for _, kind := range []string{"exact", "prefix", "final", "regex", "caseless"} {
		kinds = append(kinds, `"body `+kind, `"body nested `+kind)
	}
	for _, kind := range kinds {
		if count := strings.Count(all, kind); count < 3 {
			t.Errorf("only %d of nginx's answers have %s", count, kind)
		}
	}
}

func randomServers(seed uint64, count int) (servers []string, requests string) {
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range count {
		set := locationSet{random: random, paths: []string{"/"}}
		set.add("", 1, false)
		servers = append(servers, fmt.Sprintf("server {\nlisten {{front}};\nserver_name s%d.test;\nroot {{dir}}/www;\n%s}\n", i, set.text.String()))
		for range 40 {
			requests += fmt.Sprintf("GET %s | host s%d.test => no closed\n", set.request(), i)
		}
	}
	return servers, requests
}

// A locationSet is one server's locations. Its alphabet is small, so that they overlap.
type locationSet struct {
	random *rand.Rand
	text   strings.Builder
	paths  []string // that the locations name
	count  int
}

func (s *locationSet) pick(choices ...string) string { return choices[s.random.IntN(len(choices))] }

// extend returns a longer path, which may stop within a segment.
func (s *locationSet) extend(path string) string {
	if path == "" {
		return s.pick("/", "/a", "/a/", "/ab", "/b", "/b/", "/a/b", "/a/b/")
	}
	if strings.HasSuffix(path, "/") {
		return path + s.pick("a", "b", "a/", "b/", "a.css")
	}
	return path + s.pick("/", "b", "/a", "/b/", ".css")
}

// request returns a path at or near a location's.
func (s *locationSet) request() string {
	path := s.pick(s.paths...)
	for range s.random.IntN(3) {
		path = s.extend(path)
	}
	switch s.random.IntN(8) {
	case 0:
		return strings.ToUpper(path)
	case 1:
		return "/" + strings.Trim(path, "/")
	case 2:
		return path + "?q=/a.css"
	}
	return path
}

// add writes the locations of one level. Inside a regular expression, nginx takes only others.
func (s *locationSet) add(parent string, depth int, onlyRegex bool) {
	taken := map[string]bool{}
	for range 1 + s.random.IntN(9/depth) {
		kind := s.pick("exact", "prefix", "prefix", "final", "regex", "caseless")
		if onlyRegex {
			kind = s.pick("regex", "caseless")
		}
		path := s.extend(parent)
		modifier := map[string]string{"exact": "= ", "final": "^~ ", "regex": "~ ", "caseless": "~* "}[kind]
		isRegex := strings.HasPrefix(modifier, "~")
		key := fmt.Sprint(path, kind == "exact")
		switch {
		case isRegex:
			path = s.pick(`\.css$`, `^/a`, `^/a/`, `/b`, `b$`, `/$`, `^/(a|b)/a`, `^/[ab]+$`, `^/b/.+`, `^/(?!a)`, `^/a/(?!b/).+`)
		case taken[key]:
			continue
		default:
			taken[key] = true
			s.paths = append(s.paths, path)
		}
		indent := strings.Repeat("  ", depth)
		fmt.Fprintf(&s.text, "%slocation %s%s { %s\n", indent, modifier, path, s.action(kind, depth))
		if kind != "exact" && depth < 3 && s.random.IntN(3) == 0 {
			s.add(path, depth+1, isRegex)
		}
		fmt.Fprintf(&s.text, "%s}\n", indent)
	}
}

// action names its location to the test. Some are proxies, to which nginx redirects a path that lacks the final slash.
func (s *locationSet) action(kind string, depth int) string {
	s.count++
	if s.random.IntN(4) == 0 {
		return fmt.Sprintf("proxy_pass http://{{app}}; proxy_set_header X-Location %d;", s.count)
	}
	if depth > 1 {
		kind = "nested " + kind
	}
	return fmt.Sprintf(`return 200 "%s %d";`, kind, s.count)
}
