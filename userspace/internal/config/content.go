package config

import (
	"fmt"
	"mime"
	"path"
	"regexp"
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
	Index    []Index    // to try in a directory; may be empty
	Browse   bool       // list a directory that has no index
	Try      []Template // URL paths to try in place of the request's; may be nil
	Path     Template   // the path below the root, in place of the request's; nil if Try is not
	Fallback Template   // the URL path of a file for when nothing else is found; may be nil

	// At most one of these takes what no file answers.
	Otherwise      string // a key of Config.Upstreams
	OtherwiseRoute *Route // nested
}

// Index is a name to try in a directory.
type Index struct {
	Name    string
	Reroute bool // the request is routed again with the name appended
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

// maxTried bounds the disk calls that one request can cause.
const maxTried = 32

func (d *decoder) decodeFiles(n *node, own scope) *Files {
	s := n.sectionOr("root")
	files := Files{FileTree: decodeFileTree(s), Index: decodeIndex(s.get("index"))}
	read(s.get("browse"), &files.Browse, parseBool)
	try, exact := s.get("try"), s.get("path")
	for _, item := range try.filledList() {
		files.Try = append(files.Try, decodeTemplateBy(item, dialect.parseTriedPath))
	}
	if len(files.Try) > maxTried {
		try.fail("has more than %d paths", maxTried)
	}
	files.Path = decodeTemplateBy(exact, dialect.parseTriedPath)
	if try != nil && exact != nil {
		exact.fail(`names the one file to serve, so it cannot be combined with "try"`)
	}
	files.Fallback = decodeTemplateBy(s.get("fallback"), dialect.parseFallback)
	otherwise := s.get("otherwise")
	if otherwise.is(mapping) || otherwise.is(probe) {
		files.OtherwiseRoute = d.decodeNested(otherwise, own)
	}
	if otherwise != nil && !otherwise.is(mapping) {
		files.Otherwise = d.decodeProxy(otherwise, ProtocolHTTP)
	}
	s.finish()
	return &files
}

func decodeIndex(n *node) (names []Index) {
	if n == nil {
		return []Index{{Name: "index.html"}}
	}
	if n.isOff() {
		return nil
	}
	for _, item := range n.filledList() {
		var index Index
		s := item.sectionOr("name")
		read(s.require("name"), &index.Name, parseIndexName)
		read(s.get("reroute"), &index.Reroute, parseBool)
		s.finish()
		names = append(names, index)
	}
	return names
}

func (l dialect) parseTriedPath(text string) (Template, error) {
	template, err := l.parseURL(text)
	if err != nil {
		return nil, err
	}
	if first := template[0]; first.Placeholder == Literal && first.Text[0] != '/' {
		return nil, fmt.Errorf("%s must start with a slash or a placeholder", quote(text))
	}
	if strings.ContainsAny(text, "?#") || strings.Contains(text+"/", "/../") || len(text) > maxPathLength {
		return nil, fmt.Errorf(`%s must have no query, fragment or "..", and at most %d bytes`, quote(text), maxPathLength)
	}
	if strings.Contains(escapePattern.ReplaceAllString(text, ""), "%") {
		return nil, fmt.Errorf("%s is spelled as in a URL, so write a percent sign as %%25", quote(text))
	}
	return template, nil
}

var escapePattern = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

func (l dialect) parseFallback(text string) (Template, error) {
	if strings.HasSuffix(text, "/") {
		return nil, fmt.Errorf("%s must name a file, such as /index.html", quote(text))
	}
	return l.parseTriedPath(text)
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
