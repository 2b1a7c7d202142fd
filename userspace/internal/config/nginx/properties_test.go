package nginx

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

func routeFor(routes []config.Route, path string) *config.Route {
	return routeFrom(routes, path, netip.MustParseAddr("198.18.0.1"))
}

func routeFrom(routes []config.Route, path string, client netip.Addr) *config.Route {
	for i := range routes {
		if r := &routes[i]; r.Conditions().Holds(&match.Request{Path: []byte(path), Method: "GET", Client: client}) {
			if len(r.Routes) > 0 {
				return routeFrom(r.Routes, path, client)
			}
			return r
		}
	}
	return nil
}

func statusOf(r *config.Route) int {
	if r == nil || r.Respond == nil {
		return 0
	}
	return r.Respond.Status
}

func pick(t *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }

func quoted(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

var pathPiece = rapid.StringMatching(`(/|a|b|/a|/b|\.x){0,3}`)

// drawLocations gives each location a line of its own, and has it answer with that line's number, or hold
// a directive that nobody knows.
func drawLocations(t *rapid.T, lines *[]string, prefix string, depth int) {
	var used []string
	for range rapid.IntRange(0, 4-depth).Draw(t, "count") {
		modifier, path := pick(t, "", "", "=", "^~", "~"), strings.ReplaceAll(prefix+pathPiece.Draw(t, "path"), "//", "/")
		if modifier == "~" || prefix == "" {
			modifier, path = "~", pick(t, `\.x$`, "^/a", "b", "^/(?!a)", "/a(?!/b)", "^/a/$", "(a|b)/")
		}
		key := strings.TrimPrefix(modifier, "^~") + path
		if slices.Contains(used, key) {
			continue
		}
		used = append(used, key)
		*lines = append(*lines, fmt.Sprintf("location %s %s { return 200 %d; %s", modifier, quoted(path), len(*lines)+1, pick(t, "", "", "", "", "", "mystery on;")))
		if modifier == "~" {
			path = ""
		}
		if modifier != "=" {
			drawLocations(t, lines, path, depth+1)
		}
		*lines = append(*lines, "}")
	}
}

func TestTheFirstRouteIsTheLocationThatNginxPicks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := []string{"server {"}
		drawLocations(t, &lines, "/", 0)
		text := strings.Join(lines, "\n") + "}"
		result, loaded := importText(t, text)
		directives, _ := parse("", text)
		section := newTranslator("", "").newSection(directives, false)
		model := section.newSite(nil, section.http.children[0])
		for range 20 {
			path := "/" + pathPiece.Draw(t, "request") + pathPiece.Draw(t, "more")
			if !isPossiblePath(path) {
				continue
			}
			place, r := model.locationOf(path), routeFor(loaded.Listeners[0].Routes, path)
			switch {
			case place == model.top && r.Files != nil:
			case place.isBroken && statusOf(r) == 503 && len(result.Left) > 0:
			case !place.isBroken && statusOf(r) == 200 && r.Respond.Body == strconv.Itoa(place.Line):
			default:
				t.Fatalf("%s should go to line %d, and takes the route at %s\n%s\n%s", path, place.Line, r.Position, text, result.YAML)
			}
		}
	})
}

func TestTheFirstRuleOfAllowAndDenyDecides(t *testing.T) {
	address := rapid.Custom(func(t *rapid.T) netip.Addr {
		return netip.AddrFrom4([4]byte{198, 18, 0, rapid.ByteMax(15).Draw(t, "host")})
	})
	rapid.Check(t, func(t *rapid.T) {
		client := address.Draw(t, "client")
		var rules strings.Builder
		verdict := ""
		for range rapid.IntRange(0, 6).Draw(t, "rules") {
			name, network := pick(t, "allow", "deny"), netip.PrefixFrom(address.Draw(t, "network"), rapid.IntRange(27, 32).Draw(t, "bits")).Masked()
			fmt.Fprintf(&rules, "%s %s;", name, strings.Replace(network.String(), "198.18.0.0/27", "all", 1))
			if verdict == "" && network.Contains(client) {
				verdict = name
			}
		}
		result, loaded := importText(t, "server { "+rules.String()+" location / { proxy_pass http://127.0.0.1:3000; } }")
		r := routeFrom(loaded.Listeners[0].Routes, "/", client)
		if passes := r.Proxy != "" && r.Allows(client); passes == (verdict == "deny") {
			t.Fatalf("%s passes: %v\n%s\n%s", client, passes, &rules, result.YAML)
		}
	})
}

func TestTextStaysText(t *testing.T) {
	hostile := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("\n\r\t #:-'\"\\{}[]&*!|>%@`,?a0\u2028\u0085\ufeff\ue000"))), rapid.SampledFrom([]string{"null", "~", "0x1f", "on"}))
	rapid.Check(t, func(t *rapid.T) {
		body := strings.NewReplacer("$", "", "\x00", "").Replace(hostile.Draw(t, "body"))
		directives, _ := parse(hostile.Draw(t, "file"), "server { return 200 "+quoted(body)+"; }")
		result, err := translate(directives, directives[0].File, "/")
		if err != nil {
			t.Fatal(err)
		}
		loaded, err := config.Parse(config.Sources{Main: "out", Dir: "/", Files: map[string][]byte{"out": result.YAML}})
		if err != nil || len(result.Left) > 0 || loaded.Listeners[0].Routes[0].Respond.Body != body {
			t.Fatalf("%q: %v %v\n%s", body, err, result.Left, result.YAML)
		}
	})
}

// Any directive, anywhere, with any arguments: most such files are nonsense to nginx too.
func TestNonsenseStillGivesAFileThatLoads(t *testing.T) {
	var names []string
	for name, rule := range fates {
		if rule.fate == carried {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	common := strings.Fields("location location location if server rewrite return set try_files proxy_pass fastcgi_pass error_page alias root listen map")
	words := strings.Split(`on off all any 80 ssl 0 404 301 = =404 ~ ~* !-f ^~ / /a/ /a @a $a $1 $uri $uri/ $host $args $request_uri $request_filename $http_x {x} "" ^/a(.*) (?!a) (`+
		` last break permanent default http://a https://a/b/ http://$a unix:/a a:1 SCRIPT_FILENAME /a.php 1m zone=a zone=a:1m rate=1r/s 198.18.0.0/24 *.a Host ? /..`, " ")
	var draw func(t *rapid.T, depth int) string
	draw = func(t *rapid.T, depth int) string {
		var text strings.Builder
		for range rapid.IntRange(0, 6-depth).Draw(t, "count") {
			name := pick(t, pick(t, names...), pick(t, common...))
			text.WriteString(name)
			for range max(fates[name].arguments, 1) + rapid.IntRange(0, 1).Draw(t, "more") {
				text.WriteString(" " + quoted(strings.Trim(pick(t, words...), `"`)))
			}
			switch name {
			case "if":
				fmt.Fprintf(&text, "; if ($%s) { %s }\n", pick(t, "a", "uri ~ ^/a(.*)", "host = a", "request_method !~ GET", "args"), draw(t, depth+1))
			case "location", "server", "map", "geo", "upstream", "types", "limit_except":
				fmt.Fprintf(&text, "{ %s }\n", draw(t, depth+1))
			default:
				text.WriteString(";\n")
			}
		}
		return strings.NewReplacer(`if "`, `break "`).Replace(text.String())
	}
	rapid.Check(t, func(t *rapid.T) {
		servers := "server { " + draw(t, 2) + " location /a/ { " + draw(t, 1) + " } }"
		importText(t, pick(t, servers, draw(t, 4)+servers, "stream { server { "+draw(t, 2)+" } }"))
	})
}
