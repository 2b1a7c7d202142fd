package nginx

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
)

// refusesAsWritten reports whether an if that refuses by $arg_NAME holds as nginx reads the query: with the
// name in any case, and the value undecoded. Cutwater's matcher query does neither.
func (x *run) refusesAsWritten(d *directive) bool {
	if isFileTest(d) || !slices.ContainsFunc(d.Block, isRefusal) {
		return false
	}
	key, name := matcherFor(x.expand(d.Args[0]))
	if key != "query" {
		return false
	}
	const end, never = `(?:&|$)`, `\b\B`
	var rest string
	switch {
	case len(d.Args) == 1:
		rest = `[^&0]|0[^&]`
	case len(d.Args) != 3:
		return false
	case d.Args[1] == "=":
		rest = regexp.QuoteMeta(x.constant(d, d.Args[2])) + end
	case d.Args[1] == "~" || d.Args[1] == "~*":
		p, err := x.pattern(d.Args[2], d.Args[1] == "~*")
		if err != nil {
			return false
		}
		rest = "(?:" + replaceAnchors(p.Text, "", end) + ")|[^&]+(?:" + replaceAnchors(p.Text, never, end) + ")"
	default:
		return false
	}
	return x.test(conditions{{key: "query_string", regex: "(?:^|&)(?i:" + regexp.QuoteMeta(name) + ")=(?:" + rest + ")"}})
}

func isRefusal(d *directive) bool {
	if d.Name != "return" || len(d.Args) == 0 {
		return false
	}
	status, _ := strconv.Atoi(d.Args[0])
	return status >= http.StatusBadRequest
}
