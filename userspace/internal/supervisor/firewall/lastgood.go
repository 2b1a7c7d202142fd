package firewall

import (
	"encoding/json"
	"path/filepath"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/statefile"
)

const (
	lastGoodName    = "last-good.json"
	lastGoodVersion = 1
)

// lastGood is the stored text of the configuration that was last applied.
type lastGood struct {
	Version int               `json:"version"`
	Main    string            `json:"main"`
	Dir     string            `json:"dir"`
	Files   map[string][]byte `json:"files"`
}

func saveLastGood(dir string, sources config.Sources) error {
	text, err := json.Marshal(lastGood{lastGoodVersion, sources.Main, sources.Dir, sources.Files})
	if err != nil {
		return err
	}
	return statefile.Replace(filepath.Join(dir, lastGoodName), text)
}

// loadLastGood returns nil if none is stored.
func loadLastGood(dir string) (*config.Config, error) {
	path := filepath.Join(dir, lastGoodName)
	stored, found, err := statefile.ReadJSON[lastGood](path, path, lastGoodVersion)
	if !found {
		return nil, err
	}
	return config.Parse(config.Sources{Main: stored.Main, Dir: stored.Dir, Files: stored.Files})
}

// defaults returns the configuration of a file that sets nothing.
func defaults() (*config.Config, error) {
	return config.Parse(config.Sources{Main: "defaults", Files: map[string][]byte{"defaults": []byte("{}")}})
}
