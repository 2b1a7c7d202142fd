package nginx

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

// holds reports whether the condition of an if is true.
func (x *run) holds(d *directive) bool {
	if isFileTest(d) {
		return x.passesFileTest(d)
	}
	subject := x.expand(d.Args[0])
	if len(d.Args) == 1 {
		return !x.equals(d, subject, "", "0")
	}
	operator, negated := strings.CutPrefix(d.Args[1], "!")
	switch {
	case len(d.Args) == 3 && operator == "=":
		other := x.expand(d.Args[2])
		if constant, isConstant := x.settled(subject).constant(); isConstant {
			return x.equals(d, other, constant) != negated
		}
		return x.equals(d, subject, x.constant(d, d.Args[2])) != negated
	case len(d.Args) == 3 && (operator == "~" || operator == "~*"):
		pattern, err := x.pattern(d.Args[2], operator == "~*")
		if err != nil {
			x.refuse(d, "%v", err)
			return false
		}
		if !negated && subject.is("current_path") && (&block{directive: d}).mayRefuse() {
			pattern = pattern.WithLastLineFeed()
		}
		return x.matches(d, subject, pattern) != negated
	}
	x.refuse(d, "this is not a condition")
	return false
}

func isFileTest(d *directive) bool {
	return len(d.Args) == 2 && strings.HasPrefix(strings.TrimPrefix(d.Args[0], "!"), "-")
}

// settled replaces the placeholders whose values the listener or the location fixes.
func (x *run) settled(v value) value {
	var parts []value
	for _, p := range v {
		switch {
		case p.placeholder == "scheme" && x.listener.isTLS:
			parts = append(parts, text("https"))
		case p.placeholder == "scheme":
			parts = append(parts, text("http"))
		case p.placeholder == "port" && x.listener.port != "":
			parts = append(parts, text(x.listener.port))
		case p.placeholder == "current_path" && x.place != nil && x.place.modifier == "=":
			parts = append(parts, text(x.place.path))
		default:
			parts = append(parts, value{p})
		}
	}
	return join(parts...)
}

// matcherFor returns the matcher that compares the value as text, if there is one.
func matcherFor(v value) (key, name string) {
	if len(v) != 1 {
		return "", ""
	}
	family, name, _ := strings.Cut(v[0].placeholder, ".")
	switch {
	case family == "client_cert" && name == "subject":
		return family, ""
	case family == "query" && name != "":
		return family, name
	}
	return map[string]string{"header": "headers", "cookie": "cookies", "uri": "uri", "current_query": "query_string"}[family], name
}

// equals reports whether the value is one of the texts.
func (x *run) equals(d *directive, v value, texts ...string) bool {
	v = x.settled(v)
	start, rest := v.start()
	texts = slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return !strings.HasPrefix(text, start) })
	if len(rest) == 0 || len(texts) == 0 {
		return slices.Contains(texts, start)
	}
	for i := range texts {
		texts[i] = texts[i][len(start):]
	}
	oneOf := func(key string, isPossible func(string) bool) bool {
		texts = slices.DeleteFunc(texts, func(text string) bool { return !isPossible(text) })
		return len(texts) > 0 && x.test(is(key, texts...))
	}
	switch key, name := matcherFor(rest); {
	case key != "" && slices.Contains(texts, ""): // which a missing field equals too
		others := slices.DeleteFunc(texts, func(text string) bool { return text == "" })
		filled := conditions{{key: key, name: name, regex: "."}}
		if len(others) > 0 {
			filled = append(filled, not(conditions{{key: key, name: name, texts: others}})...)
		}
		return !x.test(filled)
	case key != "":
		return x.test(conditions{{key: key, name: name, texts: texts}})
	case rest.is("current_path"):
		return oneOf("exact_path", func(path string) bool { return isPossiblePath(path) && strings.HasPrefix(path, x.prefix) })
	case rest.is("host"):
		return oneOf("host", func(name string) bool { return hostPattern.MatchString(name) })
	case rest.is("sni") && x.isStream:
		return oneOf("sni", hostPattern.MatchString)
	case rest.is("client"):
		return oneOf("from", func(text string) bool { _, err := netip.ParseAddr(text); return err == nil })
	}
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, regexp.QuoteMeta(text))
	}
	pattern, err := x.pattern("^(?:"+strings.Join(quoted, "|")+")$", false)
	if err != nil {
		x.refuse(d, "%v", err)
		return false
	}
	return x.testPattern(d, rest, pattern)
}

// matches reports whether the value matches, and then sets the groups.
func (x *run) matches(d *directive, v value, p *pcre.Pattern) bool {
	v = x.settled(v)
	if v.is("host") && len(p.Groups) > 0 {
		v = x.hostByName(p)
	}
	start, rest := v.start()
	switch {
	case len(rest) == 0:
		groups, found := p.Find(start)
		if found {
			x.capture(p, func(i int) value { return text(groups[i]) })
		}
		return found
	case p.Excludes(start):
		return false
	case v.is("current_path"):
		return x.pathMatches(p)
	case rest.tail() != nil:
		if rebased, ok := p.Rebase(start, rest.tail().Before); ok {
			return x.pathMatches(rebased)
		}
		x.refuse(d, "Cutwater cannot test this against a path that an earlier rewrite has changed")
		return false
	case !x.testPattern(d, v, p):
		return false
	}
	x.captureNothing(p)
	return true
}

// hostByName returns the host as text if it is one of the server's names, so that its groups are known.
func (x *run) hostByName(p *pcre.Pattern) value {
	isOpen := x.listener.fallback == x.server
	for _, name := range x.names {
		if name.rank != exactName {
			isOpen = true
		} else if p.Matches(name.text) && x.test(is("host", name.text)) {
			return text(name.text)
		}
	}
	if isOpen || p.Matches("") {
		return placeholder("host")
	}
	return nil
}

func (x *run) pathMatches(p *pcre.Pattern) bool {
	switch {
	case p.Excludes(x.prefix):
		return false
	case p.IsTail && strings.HasPrefix(x.prefix, p.Start):
		tail := value{{placeholder: "1", pattern: pcre.Tail(p.Before)}}
		x.capture(p, func(int) value { return tail })
		return true
	case slices.Contains([]string{"^", ".*", "^.*", "^.*$", "^/", "/", "."}, p.Text) && p.Unless == "":
	case x.place != nil && x.place.pattern == p:
	case !x.test(matching("path_regex", "", p)):
		return false
	}
	if p.Anchored && len(p.Start) > len(x.prefix) {
		x.prefix = p.Start
	}
	x.capturePath(p)
	return true
}

func (x *run) testPattern(d *directive, v value, p *pcre.Pattern) bool {
	switch key, name := matcherFor(v); {
	case key != "" && key != "uri" && p.Matches(""): // which a missing field does too
		return !x.test(append(conditions{{key: key, name: name, regex: "."}}, not(matching(key, name, p))...))
	case key != "":
		return x.test(matching(key, name, p))
	case v.is("host"):
		return x.test(hostMatching(p))
	case v.is("method"):
		return x.methodMatches(p)
	case v.is("client_cert.verified"):
		if x.test(is("client_cert")) {
			return p.Matches("SUCCESS")
		}
		return p.Matches("NONE")
	case v.unknown() != "":
		x.refuse(d, "Cutwater has nothing for %.120s", v.unknown())
	default:
		x.refuse(d, "Cutwater has no matcher for %.120q", v.String())
	}
	return false
}

var (
	knownMethods = strings.Fields("GET HEAD POST PUT DELETE OPTIONS PATCH TRACE PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH")
	methodWord   = regexp.MustCompile(`[A-Z][A-Z_-]+`)
)

// methodMatches lists the methods that match or, if any odd one would, those that do not.
func (x *run) methodMatches(p *pcre.Pattern) bool {
	takesOdd := p.Matches("ZZZZ")
	var methods []string
	for _, method := range slices.Concat(knownMethods, methodWord.FindAllString(p.Text+" "+p.Unless, -1)) {
		if p.Matches(method) != takesOdd && !slices.Contains(methods, method) {
			methods = append(methods, method)
		}
	}
	all := is("methods", methods...)
	if slices.Contains(methods, "GET") && !slices.Contains(methods, "HEAD") {
		all = append(all, not(is("methods", "HEAD"))...)
	}
	return (len(methods) > 0 && x.test(all)) != takesOdd
}
