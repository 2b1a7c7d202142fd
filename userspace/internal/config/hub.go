package config

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	defaultHistory = 100
	maxHistory     = 10_000
	maxTokenLength = 4 << 10
)

func decodeHub(n *node) *Hub {
	s := n.sectionOr("publish_token_file")
	hub := Hub{PublishToken: decodeFile(s.require("publish_token_file")), History: defaultHistory}
	if history := s.get("history"); history.isOff() {
		hub.History = 0
	} else {
		read(history, &hub.History, between(0, maxHistory))
	}
	hub.Origins = parseList(s.get("origins"), parseOrigin)
	s.finish()
	return &hub
}

// parseOrigin gives an origin the spelling of a browser's Origin header.
func parseOrigin(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	bad := fmt.Errorf(`%s is not an origin; write a scheme and a host with no path or wildcard, as in https://app.example.com, or "*" for any`, quote(text))
	location, err := url.Parse(text)
	if err != nil || location.Scheme == "" || !strings.EqualFold(strings.TrimSuffix(text, "/"), location.Scheme+"://"+location.Host) {
		return "", bad
	}
	host, err := parseHostName(location.Hostname())
	if err != nil {
		return "", bad
	}
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	origin := location.Scheme + "://" + host
	if location.Port() == "" {
		return origin, nil
	}
	port, err := parsePort(location.Port())
	if port != map[string]int{"http": 80, "https": 443}[location.Scheme] {
		origin += ":" + strconv.Itoa(port)
	}
	return origin, err
}

// Token returns what a publisher must present: the file's content without a
// byte-order mark or the white space around it.
func (h *Hub) Token(secrets Secrets) []byte { return trimToken(secrets[h.PublishToken.Path]) }

func trimToken(content []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(content, []byte(byteOrderMark)))
}

// checkToken refuses a token that no Authorization header could carry. Its errors never quote it.
func checkToken(token []byte) error {
	switch {
	case len(token) == 0:
		return errors.New("it holds no token; write one, such as the output of `openssl rand -hex 32`")
	case len(token) > maxTokenLength:
		return fmt.Errorf("the token is longer than %d bytes", maxTokenLength)
	case !utf8.Valid(token) || bytes.ContainsFunc(token, isUnprintable):
		return errors.New("the token must be one line of printable text, saved as UTF-8")
	}
	return nil
}
