package config

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/shared/feeds/format"
)

// The names of the lists that the configuration holds itself. No feed has one.
const (
	ListAllow   = "firewall.allow"
	ListBlock   = "firewall.block"
	ListTrusted = "trusted_proxies"
)

const (
	maxFeeds       = lists.MaxLists - 3 // the three above take the rest
	defaultRefresh = time.Hour
	leastRefresh   = time.Second
)

var feedNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func decodeFeeds(n *node, observe bool) []Feed {
	var feeds []Feed
	taken := names{}
	for _, item := range n.listOfAtMost(maxFeeds) {
		feed := decodeFeed(item, observe)
		taken.claim(item, "the name", feed.Name)
		feeds = append(feeds, feed)
	}
	return feeds
}

func decodeFeed(n *node, observe bool) Feed {
	feed := Feed{Position: n.position, Refresh: defaultRefresh, Action: FeedBlock}
	s := n.sectionOr("source")
	name := s.get("name")
	read(name, &feed.Name, parseFeedName)
	location, found := parse(s.require("source"), parseFeedSource)
	if found {
		if feed.Source = location.String(); location.Scheme == "" {
			feed.Source = n.absolute(location.Path)
		}
		if name == nil {
			feed.Name = defaultFeedName(n, location)
		}
	}
	read(s.get("refresh"), &feed.Refresh, parseRefresh)
	read(s.get("action"), &feed.Action, oneOf(FeedBlock, FeedAllow, FeedTrust))
	if read(s.get("format"), &feed.Format, oneOf(format.Names()...)); feed.Format == "auto" {
		feed.Format = ""
	}
	feed.Countries = parseList(s.get("countries"), parseCountry)
	read(s.get("set"), &feed.Set, parseName)
	read(s.get("column"), &feed.Column, parseName)
	feed.Services = parseList(s.get("service"), parseName)
	feed.Regions = parseList(s.get("region"), parseName)
	if carve, ok := parse(s.get("carve_outs"), parseBool); ok {
		feed.KeepPrivate = !carve
	}
	ca := s.get("ca")
	if feed.CA = decodeFile(ca); ca != nil && found && location.Scheme != "https" {
		ca.fail("only an https source has a certificate to verify")
	}
	if mode := s.get("mode"); feed.Action == FeedBlock {
		feed.Observe = decodeMode(mode, observe)
	} else if decodeMode(mode, false) {
		mode.fail("a feed whose action is %s drops nothing, so there is nothing to observe", feed.Action)
	}
	s.finish()
	if found && location.Scheme == "http" && feed.Action != FeedBlock {
		n.decoder.warn(n.position, "anyone on the way can add addresses to a list that comes over http; use https")
	}
	return feed
}

// parseFeedSource gives a file as a URL with nothing but a path.
func parseFeedSource(text string) (*url.URL, error) {
	if text == "" || strings.ContainsFunc(text, isUnprintable) {
		return nil, errors.New("takes an http or https URL, or the path of a file")
	}
	if !strings.Contains(text, "://") {
		return &url.URL{Path: text}, nil
	}
	location, err := url.Parse(text)
	if err != nil || location.Scheme != "http" && location.Scheme != "https" || location.Hostname() == "" {
		// The text is left out, since a feed's URL often holds a key.
		return nil, errors.New("this is not an http or https URL; write a file as its path alone")
	}
	return location, nil
}

func parseFeedName(text string) (string, error) {
	if !feedNamePattern.MatchString(text) {
		return "", fmt.Errorf("%s is not a feed's name; use up to 64 ASCII letters, digits, dots, hyphens and underscores, starting with a letter or digit", quote(text))
	}
	if slices.Contains([]string{ListAllow, ListBlock, ListTrusted}, text) {
		return "", fmt.Errorf("%s is the name of one of the configuration's own lists", quote(text))
	}
	return text, nil
}

// defaultFeedName is the source's file name up to its first dot, or else its host.
func defaultFeedName(n *node, location *url.URL) string {
	stem, _, _ := strings.Cut(path.Base(location.Path), ".")
	for _, candidate := range []string{stem, location.Hostname()} {
		if name, err := parseFeedName(candidate); err == nil {
			return name
		}
	}
	n.fail(`needs "name", because its source suggests none`)
	return ""
}

var countryPattern = regexp.MustCompile(`^[A-Za-z]{2}$`)

func parseCountry(text string) (string, error) {
	if !countryPattern.MatchString(text) {
		return "", fmt.Errorf("%s is not a country's code of two letters, such as NL", quote(text))
	}
	return strings.ToUpper(text), nil
}

func parseRefresh(text string) (time.Duration, error) {
	refresh, err := ParseDuration(text)
	if err == nil && refresh < leastRefresh {
		err = fmt.Errorf("%s is less than %v; a usual value is 1h", quote(text), leastRefresh)
	}
	return refresh, err
}
