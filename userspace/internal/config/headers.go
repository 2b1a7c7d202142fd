package config

import (
	"fmt"
	"slices"
	"strings"
)

// side is the message that header edits apply to.
type side uint8

const (
	requestSide side = iota
	responseSide
)

// framingHeaders say where a message ends and what becomes of its connection.
// An edit to one would let the two ends of a connection disagree.
var framingHeaders = []string{"connection", "content-length", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}

// decodeHeaderEdits flattens blocks of edits, in the file's order.
func decodeHeaderEdits(n *node, side side) []HeaderEdit {
	var edits []HeaderEdit
	for _, block := range n.list() {
		s := block.section()
		operations := map[*node]Operation{s.get("set"): Set, s.get("add"): Add, s.get("remove"): Remove, s.get("replace"): Replace}
		var statuses []Range
		if side == responseSide {
			statuses = decodeStatuses(s.get("statuses"))
		}
		s.finish()
		for _, entry := range s.entries {
			if operation, found := operations[entry.value]; found {
				for _, edit := range decodeOperation(entry.value, operation, side) {
					edit.Statuses = statuses
					edits = append(edits, edit)
				}
			}
		}
	}
	return edits
}

func decodeStatuses(n *node) []Range {
	const maxRanges = 32 // every edit of the block carries a copy
	statuses := parseList(n, rangeWithin(100, 599))
	if len(statuses) > maxRanges {
		n.fail(`has more than %d entries; use ranges such as "200-399"`, maxRanges)
	}
	return statuses
}

func decodeOperation(n *node, operation Operation, side side) []HeaderEdit {
	var edits []HeaderEdit
	if operation == Remove {
		for _, item := range n.list() {
			name, _ := parse(item, headerNameFor(Remove, side))
			edits = append(edits, HeaderEdit{Operation: Remove, Name: name})
		}
		return edits
	}
	if operation == Replace {
		return decodeReplacements(n, side)
	}
	for _, entry := range n.pairs() {
		each := operation
		for _, item := range entry.value.filledList() {
			name, _ := parse(entry.key, headerNameFor(each, side))
			edits = append(edits, HeaderEdit{Operation: each, Name: name, Value: decodeTemplate(item)})
			each = Add // setting a list replaces the header with all of its values
		}
	}
	return edits
}

func decodeReplacements(n *node, side side) (edits []HeaderEdit) {
	for _, entry := range n.pairs() {
		name, _ := parse(entry.key, headerNameFor(Replace, side))
		for _, item := range entry.value.filledList() {
			s := item.section()
			from, _ := parse(s.require("from"), parseReplaced)
			restore := n.decoder.withGroups([]string{from}, Captor{})
			edits = append(edits, HeaderEdit{Operation: Replace, Name: name, From: from, Value: decodeTemplateBy(s.require("to"), dialect.parseField)})
			restore()
			s.finish()
		}
	}
	return edits
}

func parseReplaced(text string) (string, error) {
	const maxLength = 1 << 10
	if text == "" || len(text) > maxLength {
		return "", fmt.Errorf("takes a regular expression of 1 to %d bytes", maxLength)
	}
	return parsePathRegexp(text)
}

func headerNameFor(operation Operation, side side) parser[string] {
	return func(name string) (string, error) {
		switch lower := strings.ToLower(name); {
		case !tokenPattern.MatchString(name):
			return "", fmt.Errorf("%s is not a header's name", quote(name))
		case name == EveryField && (operation != Remove || side != requestSide):
			return "", fmt.Errorf(`%s stands for all of a request's fields, and only in "remove"`, quote(name))
		case slices.Contains(framingHeaders, lower):
			return "", fmt.Errorf("%s frames the message or steers the connection, so Cutwater writes it itself; remove this edit", name)
		case lower == "host" && side == requestSide && operation != Set:
			return "", fmt.Errorf("a request has exactly one %s, so it can only be set", name)
		}
		return name, nil
	}
}
