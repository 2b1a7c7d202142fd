package nginx

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

const combined = `{client} - {user} [{time_local}] "{request}" {status} {bytes_sent} "{header.Referer}" "{header.User-Agent}"`

// logged has the variables that only a log has, or that a log reads at the request's end.
var logged = map[string]string{
	"time_local": "time_local", "time_iso8601": "time_iso8601", "request": "request", "status": "status", "body_bytes_sent": "bytes_sent", "bytes_sent": "bytes_sent",
	"request_time": "request_time", "upstream_response_time": "request_time", "upstream_addr": "server",
	"uri": "current_path", "document_uri": "current_path", "args": "current_query", "query_string": "current_query", "is_args$args": "?current_query",
	"server_name": "host", "request_length": "bytes_received",
	"upstream_status": "upstream_status", "upstream_connect_time": "upstream_connect", "upstream_header_time": "upstream_head",
}

// An accessLog is the one log that Cutwater keeps.
type accessLog struct {
	source *directive
	global *outline.Map
}

func (l *accessLog) giveUp() (*directive, string) {
	l.global.Delete("access_log")
	return l.source, "nothing is logged"
}

// settleLog makes the first access_log the log of every server.
func (s *section) settleLog() {
	var first *directive
	for _, b := range append([]*block{s.http}, slices.Collect(s.http.descendants())...) {
		for _, d := range b.own["access_log"] {
			_, isConditional := option(d, "if")
			switch {
			case d.Args[0] == "off" || d.Args[0] == "/dev/null":
			case strings.HasPrefix(d.Args[0], "syslog:") || strings.Contains(d.Args[0], "$"):
				s.report(d, "Cutwater logs to one fixed file, so this log is not kept")
			case isConditional:
				s.report(d, "Cutwater's log has no conditions, so this log is not kept")
			case first == nil:
				first = d
			}
		}
	}
	if first == nil {
		return
	}
	log := outline.Of("path", s.absolute(first.Args[0]))
	if first.Args[0] == "/dev/stdout" || first.Args[0] == "/dev/stderr" {
		log.Set("path", "-")
	}
	for _, format := range s.http.own["log_format"] {
		if len(first.Args) > 1 && format.Args[0] == first.Args[1] {
			s.settleFormat(log, format)
		}
	}
	log.Comment, log.Owner = s.where(first), &accessLog{first, &s.global}
	s.global.Set("access_log", log)
}

func (s *section) settleFormat(log *outline.Map, format *directive) {
	pieces := format.Args[1:]
	if strings.HasPrefix(pieces[0], "escape=") {
		if pieces[0] == "escape=json" {
			log.Set("format", "json")
		}
		pieces = pieces[1:]
	}
	var redacted []string
	line := interpolate(strings.Join(pieces, ""), func(name string) value {
		source, masked := s.unmask(name)
		redacted = append(redacted, masked...)
		v := loggedVariable(source)
		if v.unknown() != "" {
			s.report(format, "Cutwater's log has nothing for $%.80s, and writes - in its place", name)
			return text("-")
		}
		return v
	})
	if template := line.String(); template != combined {
		log.Set("template", template)
	}
	if redacted != nil {
		slices.Sort(redacted)
		log.Set("redact", slices.Compact(redacted))
	}
}

func loggedVariable(name string) value {
	if name == "" {
		return text("-")
	}
	if logged[name] != "" {
		return placeholder(logged[name])
	}
	for _, family := range []string{"sent_http_", "upstream_http_"} {
		if field, found := strings.CutPrefix(name, family); found {
			return placeholder("response_header." + headerName(field))
		}
	}
	return requestVariable(name)
}

// maskedParameter finds the name in a map's expression such as [\?&]private[\-_]token)=[^&]*.
var maskedParameter = regexp.MustCompile(`\[\\?\?&\]((?:\w|-|\[\\?-_\])+)\)?=\[\^&\]`)

// unmask sees through maps that keep a query's secrets out of the log. It returns the variable that they
// start from, or none if the log is safer without it, and the parameters that they hide.
func (s *section) unmask(name string) (source string, masked []string) {
	const longestChain = 32
	for range longestChain {
		table := s.tables[name]
		if table == nil || table.Name != "map" {
			break
		}
		for _, d := range table.Block {
			switch found := maskedParameter.FindStringSubmatch(d.Name); {
			case d.Name == "default" && slices.Equal(d.Args, table.Args[:1]):
			case found != nil:
				for _, separator := range []string{"-", "_"} {
					masked = append(masked, strings.NewReplacer(`[\-_]`, separator, `[-_]`, separator).Replace(found[1]))
				}
			case table.Args[0] == "$http_referer" && strings.HasSuffix(d.Name, `\?`):
				return "", nil // it cuts off the whole query, which redact cannot
			default:
				return name, nil
			}
		}
		name = variableName(table.Args[0])
	}
	return name, masked
}
