package config

import (
	"fmt"
	"slices"
	"strings"
)

const standardOutput = "-"

// maxLogTemplate bounds a template's bytes, and so what each request keeps for its line.
const maxLogTemplate = 4 << 10

// ResponseHeaderFamily starts the name of a placeholder for a field of the reply.
const ResponseHeaderFamily = "response_header."

// LogPlaceholders are those that only the log's template takes: the members of its JSON, and a few of nginx's variables.
var LogPlaceholders = []string{
	"time", "target", "status", "bytes_sent", "bytes_received", "duration", "referer", "user_agent", "tls", "client_cert",
	"listener", "destination", "route", "upstream", "server", "upstream_status", "upstream_connect", "upstream_head",
	"request", "request_time", "time_local", "time_iso8601",
}

func decodeAccessLog(n *node) AccessLog {
	log := AccessLog{Format: "combined"}
	if n == nil {
		return log
	}
	log.Position = n.position
	s := n.sectionOr("path")
	path := s.require("path")
	text, ok := parse(path, parseFilePath)
	switch on, _ := parseBool(text); {
	case !ok || path.isOff():
	case on:
		path.fail(`takes the log's path, or "-" for standard output`)
	case text == standardOutput:
		log.Path = text
	default:
		log.Path = path.absolute(text)
	}
	read(s.get("format"), &log.Format, oneOf("combined", "json"))
	log.Template = decodeLogTemplate(s.get("template"))
	for _, item := range s.get("redact").list() {
		if name, ok := parse(item, parseName); ok {
			log.Redact = append(log.Redact, name)
		}
	}
	s.finish()
	return log
}

func decodeLogTemplate(n *node) Template {
	switch {
	case n.is(scalar) && len(n.text) > maxLogTemplate:
		n.fail("has %d bytes, and the limit is %d", len(n.text), maxLogTemplate)
		return nil
	case n.is(scalar) && strings.TrimSpace(n.text) == "":
		n.fail("is empty; remove it to get the format's own line")
		return nil
	}
	return decodeTemplate(n, append(slices.Clip(LogPlaceholders), ResponseHeaderFamily)...)
}

// parseUnlogged reads a route's access_log, and reports whether it is off.
func parseUnlogged(text string) (bool, error) {
	logged, err := parseBool(text)
	if err != nil && text != "none" {
		return false, expecting(fmt.Errorf(`%s is neither "none" nor "on"; the log's path is set at the top level`, quote(text)), switches()...)
	}
	return !logged, nil
}
