package config

import (
	"fmt"
	"path"
	"strings"
)

func (d *decoder) decodeFiles(n *node) *Files {
	s := n.sectionOr("root")
	files := Files{Root: decodeFile(s.require("root")).Path, Index: []string{"index.html"}}
	if index := s.get("index"); index.isOff() {
		files.Index = nil
	} else if index != nil {
		files.Index = parseList(index, parseIndexName)
	}
	if otherwise := s.get("otherwise"); otherwise != nil {
		files.Otherwise = d.decodeProxy(otherwise, ProtocolHTTP)
	}
	if hide := s.get("hide"); hide.isOff() {
		files.ServePHP = true
	} else if hide != nil {
		files.Hide = parseList(hide, parseHiddenName)
	}
	s.finish()
	return &files
}

func parseIndexName(text string) (string, error) {
	if text == "" || text[0] == '.' || strings.Contains(text, "/") || strings.ContainsFunc(text, isUnprintable) {
		return "", fmt.Errorf("%s is not a name such as index.html, with no slash and no dot in front", quote(text))
	}
	return text, nil
}

func parseHiddenName(text string) (string, error) {
	if _, err := path.Match(text, ""); err != nil || text == "" || strings.Contains(text, "/") {
		return "", fmt.Errorf(`%s is not a name or a pattern such as "*.sql", with no slash`, quote(text))
	}
	return strings.ToLower(text), nil
}

func decodeErrorPages(n *node) []ErrorPage {
	const firstError, lastError = 400, 599
	var pages []ErrorPage
	for _, item := range n.list() {
		s := item.sectionOr("file")
		page := ErrorPage{File: decodeFile(s.require("file")), Statuses: []Range{{firstError, lastError}}}
		if statuses := s.get("statuses"); statuses != nil {
			page.Statuses = parseList(statuses, rangeWithin(firstError, lastError))
		}
		s.finish()
		pages = append(pages, page)
	}
	return pages
}
