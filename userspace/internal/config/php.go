package config

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// The placeholders that only params have, as the Text of an Extra.
const (
	ScriptName   = "script_name"
	PathInfo     = "path_info"
	DocumentRoot = "document_root"
)

const maxParams = 100

// PHP serves a directory, and has a FastCGI server run its scripts.
type PHP struct {
	FileTree
	Server    string   // a key of Config.Upstreams, which speaks FastCGI
	Index     []string // names to try in a directory; may be empty
	Fallback  string   // "" or the clean path below the root of what answers when nothing else is found
	Params    []Param
	Otherwise *Route // may be nil
}

// Param sets or removes one variable of a script.
type Param struct {
	Name   string
	Value  Template
	Remove bool
}

// IsScript reports whether the php action runs a file of this name.
func IsScript[Name string | []byte](name Name) bool {
	const extension = ".php"
	return len(name) > len(extension) && string(name[len(name)-len(extension):]) == extension
}

func (d *decoder) decodePHP(n *node, own scope) *PHP {
	s := n.section()
	php := PHP{FileTree: decodeFileTree(s), Index: []string{"index.php", "index.html"}}
	if php.ServePHP {
		s.peek("hide").fail("would serve the source of scripts; remove this key, or list the names to hide")
	}
	php.Server = d.decodePHPServer(s.require("server"))
	if index := s.get("index"); index.isOff() {
		php.Index = nil
	} else if index != nil {
		php.Index = parseList(index, parseIndexName)
	}
	if first := slices.IndexFunc(php.Index, IsScript[string]); first >= 0 {
		php.Fallback = "/" + php.Index[first]
	}
	read(s.get("fallback"), &php.Fallback, orNone(parseFrontController))
	php.Params = decodeParams(s.get("params"))
	php.Otherwise = d.decodeNested(s.get("otherwise"), own)
	s.finish()
	return &php
}

func (d *decoder) decodePHPServer(n *node) string {
	if n == nil {
		return ""
	}
	name := d.decodeProxy(n, anyProtocol)
	if upstream := d.config.Upstreams[name]; len(upstream.Servers) > 0 && !upstream.FastCGI() {
		n.fail("%s does not speak FastCGI; use a server such as fastcgi+unix:///run/php/php-fpm.sock", quote(name))
	}
	return name
}

func parseFrontController(text string) (string, error) {
	if !path.IsAbs(text) || text == "/" || path.Clean(text) != text || strings.Contains(text, "/.") ||
		strings.ContainsAny(text, `?{\`) || strings.ContainsFunc(text, isUnprintable) {
		return "", fmt.Errorf("%s is not the path of a file below the root, such as /index.php", quote(text))
	}
	return text, nil
}

func decodeParams(n *node) (params []Param) {
	for _, pair := range n.pairs() {
		if len(params) == maxParams {
			pair.key.fail("a route may have at most %d params", maxParams)
			break
		}
		param := Param{Remove: pair.value.isOff()}
		read(pair.key, &param.Name, parseParamName)
		if !param.Remove {
			// PHP_VALUE has a line for each setting.
			param.Value = decodeTemplateBy(pair.value, dialect.parseParam, ScriptName, PathInfo, DocumentRoot)
		}
		params = append(params, param)
	}
	return params
}

func (l dialect) parseParam(text string) (Template, error) {
	if strings.ContainsRune(text, 0) {
		return nil, fmt.Errorf("%s has a NUL, which no variable can hold", quote(text))
	}
	return l.parseText(text)
}

var paramNamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]{0,127}$`)

func parseParamName(text string) (string, error) {
	switch {
	case !paramNamePattern.MatchString(text):
		return "", fmt.Errorf("%s is not the name of a variable, such as APP_ENV", quote(text))
	case text == "CONTENT_LENGTH":
		return "", fmt.Errorf("%s is always the length of the body that is sent; remove it", quote(text))
	}
	return text, nil
}
