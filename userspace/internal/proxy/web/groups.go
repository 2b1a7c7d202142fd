package web

import (
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// patterns are a table's regular expressions whose groups placeholders may name.
type patterns struct {
	paths    map[uint64]match.Captor // by match.CaptorID
	replaced map[string]match.Captor // by a replacement's "from"
}

func newPatterns() *patterns {
	return &patterns{map[uint64]match.Captor{}, map[string]match.Captor{}}
}

func (p *patterns) addCaptor(written []string) {
	if len(written) > 0 {
		p.paths[match.CaptorID(written)] = match.NewCaptor(written)
	}
}

func (p *patterns) addReplaced(from string) { p.replaced[from] = match.NewCaptor([]string{from}) }

// captured holds an exchange's latest matches, so that a template's groups cost one search.
type captured struct {
	replaced match.Groups // of the value that is being edited
	path     match.Groups
	captor   config.Captor // that found path
	valid    bool
}

func (x *exchange) group(part *config.Part) []byte {
	c := &x.groups
	if part.Captor.ID == 0 {
		return c.replaced.Get(part.Text)
	}
	if !c.valid || c.captor != part.Captor {
		path := x.routedPath
		if part.Captor.Nested {
			path = x.subject.Path
		}
		c.path = x.listener.patterns.paths[part.Captor.ID].Capture(path, &x.subject)
		c.captor, c.valid, x.captured = part.Captor, true, c
	}
	return c.path.Get(part.Text)
}
