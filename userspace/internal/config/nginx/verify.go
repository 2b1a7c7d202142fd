package nginx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

const (
	maxRepairs = 12
	maxOutput  = 4 << 20 // what Cutwater loads from one file
)

// An owner is a piece of the output that can be given up.
type owner interface {
	// giveUp leaves something in its place that lets no request through, and says what.
	giveUp() (source *directive, outcome string)
}

// verified returns output that Cutwater loads. The loader alone knows which values it takes, so whatever
// it refuses is given up and reported at its source, until it refuses nothing.
func (t *translator) verified() ([]byte, error) {
	const name = "imported.yaml"
	var refused config.Errors
	for range maxRepairs {
		document := t.write()
		loaded, err := config.Parse(config.Sources{Main: name, Dir: t.dir, Files: map[string][]byte{name: document.Text}})
		if err == nil && len(loaded.Mended) == 0 {
			if len(document.Text) > maxOutput {
				t.report(&directive{File: t.file, Line: 1}, "the result is larger than the 4 MiB that one file may have; move some of its routes into included files")
			}
			return document.Text, nil
		}
		if err == nil {
			refused = loaded.Mended
			t.giveUp(document, slices.DeleteFunc(slices.Clone(refused), func(twin config.Problem) bool { return dropTwin(document.Owners(twin.Position.Line)) }))
			continue
		}
		if !errors.As(err, &refused) {
			return nil, err
		}
		t.giveUp(document, refused)
	}
	return nil, fmt.Errorf("%s: Cutwater refuses too much of the translation: %s", t.file, refused[0].Message)
}

func (t *translator) giveUp(document *outline.Document, refused config.Errors) {
	givenUp := map[any]bool{}
	for _, problem := range refused {
		for _, piece := range document.Owners(problem.Position.Line) {
			if !givenUp[piece] {
				givenUp[piece] = true
				source, outcome := piece.(owner).giveUp()
				t.report(source, "Cutwater refuses the translation (%s), so %s", problem.Message, outcome)
			}
		}
	}
}

// dropTwin removes a route whose clients would get the same from a later one. In an anchored block it
// cannot, since the owners are then the routes around it.
func dropTwin(owners []any) bool {
	r, isRoute := last(owners).(*route)
	if !isRoute || len(owners) > 1 {
		return false
	}
	r.isNeedless = true
	return true
}
