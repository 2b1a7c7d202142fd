// Package nginx translates nginx's configuration into Cutwater's.
//
// It sorts the directives into blocks, which answer what applies where (block.go). It puts servers and
// locations in an order in which the first match is nginx's choice (servers.go, locations.go). It then
// plays a request through each location once for every way in which its conditions can turn out, and each
// such run leaves one route (run.go). Last, Cutwater's own loader reads the result (verify.go).
package nginx

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/syntax"
)

type directive = syntax.Directive

// A Result is a configuration, and what it lacks of nginx's.
type Result struct {
	YAML []byte
	Left []config.Problem
}

// Import translates the file at path. Relative paths start at prefix, or else at the file's folder.
func Import(path, prefix string) (*Result, error) {
	directives, err := syntax.Load(path, prefix)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(cmp.Or(prefix, filepath.Dir(path)))
	if err != nil {
		return nil, err
	}
	return translate(directives, path, dir)
}

// A translator holds what the whole configuration shares.
type translator struct {
	file, dir string
	isWhole   bool // the file is no mere site's, so nginx's defaults are known to apply

	left     []config.Problem
	reported map[config.Problem]bool
	leftOut  map[fate]map[string]bool
	patterns map[patternKey]translated
	runs     int

	global    outline.Map // the keys before the listeners
	listeners []*listener
	upstreams upstreams
	bursts    map[string]int // the burst or limit_conn's number of each zone, as first used
}

func newTranslator(file, dir string) *translator {
	return &translator{
		file: file, dir: dir,
		reported: map[config.Problem]bool{}, leftOut: map[fate]map[string]bool{}, patterns: map[patternKey]translated{}, bursts: map[string]int{},
	}
}

func translate(directives []*directive, file, dir string) (*Result, error) {
	t := newTranslator(file, dir)
	http, stream := t.sections(directives)
	httpSection, streamSection := t.newSection(http, false), t.newSection(stream, true)
	t.settleTrust(httpSection, streamSection)
	t.translateHTTP(httpSection)
	t.translateStream(streamSection)
	text, err := t.verified()
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(t.left, func(a, b config.Problem) int {
		return cmp.Or(cmp.Compare(a.Position.File, b.Position.File), cmp.Compare(a.Position.Line, b.Position.Line))
	})
	return &Result{YAML: text, Left: t.left}, nil
}

// sections returns the contents of http and stream. A file that has neither is a site's, and lies in http.
func (t *translator) sections(directives []*directive) (http, stream []*directive) {
	t.isWhole = slices.ContainsFunc(directives, func(d *directive) bool { return d.Name == "http" || d.Name == "stream" || d.Name == "events" })
	if !t.isWhole {
		return directives, nil
	}
	for _, d := range directives {
		switch {
		case d.Name == "http":
			http = append(http, d.Block...)
		case d.Name == "stream":
			stream = append(stream, d.Block...)
		case fates[d.Name].fate == tuning:
			t.leaveOut(d, tuning)
		default:
			t.report(d, "%s is not carried over", d.Name)
		}
	}
	return http, stream
}

func (t *translator) report(d *directive, format string, args ...any) {
	problem := config.Problem{Position: config.Position{File: d.File, Line: d.Line}, Message: fmt.Sprintf(format, args...)}
	if !t.reported[problem] {
		t.reported[problem] = true
		t.left = append(t.left, problem)
	}
}

func (t *translator) leaveOut(d *directive, why fate) {
	if t.leftOut[why] == nil {
		t.leftOut[why] = map[string]bool{}
	}
	t.leftOut[why][d.Name] = true
}

// where returns a directive's place, for a comment.
func (t *translator) where(d *directive) string {
	return fmt.Sprintf("%s:%d", strings.TrimPrefix(d.File, filepath.Dir(t.file)+"/"), d.Line)
}

func (t *translator) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	if strings.HasSuffix(path, "/") {
		return filepath.Join(t.dir, path) + "/"
	}
	return filepath.Join(t.dir, path)
}

type patternKey struct {
	text       string
	ignoreCase bool
}

type translated struct {
	pattern *pcre.Pattern
	err     error
}

func (t *translator) pattern(text string, ignoreCase bool) (*pcre.Pattern, error) {
	key := patternKey{text, ignoreCase}
	known, found := t.patterns[key]
	if !found {
		known.pattern, known.err = pcre.Translate(text, ignoreCase)
		if known.err != nil {
			known = translated{err: fmt.Errorf("the expression %.80q has no equivalent in Go's syntax", text)}
		}
		t.patterns[key] = known
	}
	return known.pattern, known.err
}

// write returns the configuration, in a terse style if only that can keep it small enough to load.
func (t *translator) write() *outline.Document {
	style := outline.Style{Shared: []string{"request_headers", "response_headers", "errors", "allow", "forward_auth", "php", "files"}}
	document := style.Write(t.heading("The comments give each route's source."), t.root())
	if len(document.Text) <= maxOutput {
		return document
	}
	style.Terse, style.Shared = true, append(style.Shared, "timeouts", "redirect", "limit", "basic_auth")
	return style.Write(t.heading("The routes' sources are left out, to save space."), t.root())
}

func (t *translator) root() *outline.Map {
	root := &outline.Map{Entries: slices.Clone(t.global.Entries)}
	var listeners outline.List
	for _, l := range t.listeners {
		if !l.dropped {
			listeners = append(listeners, l)
		}
	}
	if len(listeners) > 0 {
		root.Set("listeners", listeners)
	}
	if upstreams := t.upstreams.Map(); len(upstreams.Entries) > 0 {
		root.Set("upstreams", upstreams)
	}
	return root
}

func (t *translator) heading(remark string) []string {
	lines := []string{"Imported from " + t.file + ". " + remark}
	for _, why := range []fate{tuning, builtIn} {
		if len(t.leftOut[why]) == 0 {
			continue
		}
		line := map[fate]string{tuning: "Left out, because they only tune nginx:", builtIn: "Left out, because Cutwater has its own way (see its reference page on nginx):"}[why]
		for _, name := range slices.Sorted(maps.Keys(t.leftOut[why])) {
			if len(line)+len(name) > 116 {
				lines, line = append(lines, line), " "
			}
			line += " " + name
		}
		lines = append(lines, line)
	}
	return lines
}
