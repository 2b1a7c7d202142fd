package config

import "fmt"

const standardOutput = "-"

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
	for _, item := range s.get("redact").list() {
		if name, ok := parse(item, parseName); ok {
			log.Redact = append(log.Redact, name)
		}
	}
	s.finish()
	return log
}

// parseUnlogged reads a route's access_log, and reports whether it is off.
func parseUnlogged(text string) (bool, error) {
	logged, err := parseBool(text)
	if err != nil && text != "none" {
		return false, expecting(fmt.Errorf(`%s is neither "none" nor "on"; the log's path is set at the top level`, quote(text)), switches()...)
	}
	return !logged, nil
}
