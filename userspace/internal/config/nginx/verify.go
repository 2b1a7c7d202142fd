package nginx

import (
	"errors"
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/config"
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
			for _, twin := range loaded.Mended {
				for _, owner := range document.Owners(twin.Position.Line) {
					if r, isRoute := owner.(*route); isRoute {
						r.isNeedless = true
					}
				}
			}
			continue
		}
		if !errors.As(err, &refused) {
			return nil, err
		}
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
	return nil, fmt.Errorf("%s: Cutwater refuses too much of the translation: %s", t.file, refused[0].Message)
}
