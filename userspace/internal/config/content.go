package config

import (
	"fmt"
	"mime"
	"path"
	"strings"
)

// FileTree is a directory, and the rules for what is found below it.
type FileTree struct {
	Root     string            // absolute
	Hide     []string          // patterns of path.Match, in lower case, for names that count as missing
	ServePHP bool              // PHP source is hidden unless this is set
	AnyLink  bool              // symbolic links may lead out of the root
	Types    map[string]string // by extension, in lower case and with no dot; "*" stands for unknown ones
}

// Files serves a directory.
type Files struct {
	FileTree
	Index     []string // names to try in a directory; may be empty
	Otherwise string   // "" or a key of Config.Upstreams
}

// decodeFileTree reads the keys root, hide, symlinks and types.
func decodeFileTree(s *section) FileTree {
	tree := FileTree{Root: decodeFile(s.require("root")).Path}
	hide := s.get("hide")
	if hide.isOff() {
		tree.ServePHP = true
	} else if hide != nil {
		tree.Hide = parseList(hide, parseHiddenName)
	}
	links, _ := parse(s.get("symlinks"), oneOf("inside", "any"))
	tree.AnyLink = links == "any"
	if types := s.get("types"); types != nil {
		tree.Types = decodeTypes(types)
	}
	return tree
}

func decodeTypes(n *node) map[string]string {
	types := map[string]string{}
	for _, pair := range n.pairs() {
		extension, ok := parse(pair.key, parseExtension)
		if _, taken := types[extension]; ok && taken {
			pair.key.fail("the extension %s has a type already", quote(extension))
		}
		types[extension], _ = parse(pair.value, parseFileType)
	}
	return types
}

func parseExtension(text string) (string, error) {
	if text == "" || text != "*" && strings.ContainsAny(text, "./* ") || strings.ContainsFunc(text, isUnprintable) {
		return "", fmt.Errorf(`%s is neither an extension such as mjs, with no dot, nor "*"`, quote(text))
	}
	return strings.ToLower(text), nil
}

func parseFileType(text string) (string, error) {
	name, _, err := mime.ParseMediaType(text)
	if err != nil || !strings.Contains(name, "/") || strings.ContainsFunc(text, isUnprintable) {
		return "", fmt.Errorf("%s is not a media type such as text/javascript", quote(text))
	}
	return strings.TrimSpace(text), nil
}

func (d *decoder) decodeFiles(n *node) *Files {
	s := n.sectionOr("root")
	files := Files{FileTree: decodeFileTree(s), Index: []string{"index.html"}}
	if index := s.get("index"); index.isOff() {
		files.Index = nil
	} else if index != nil {
		files.Index = parseList(index, parseIndexName)
	}
	if otherwise := s.get("otherwise"); otherwise != nil {
		files.Otherwise = d.decodeProxy(otherwise, ProtocolHTTP)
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
