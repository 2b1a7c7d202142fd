package firewall

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/statefile"
)

const (
	unconfirmedName    = "unconfirmed.json"
	unconfirmedVersion = 1
	maxUnconfirmed     = 100
)

// unconfirmed is the stored record of what was tried and never confirmed.
type unconfirmed struct {
	Version int `json:"version"`
	// Pending means that the pinned program may be one of them.
	Pending bool     `json:"pending"`
	Digests []string `json:"sha256"` // oldest first
}

func (u *unconfirmed) add(tried config.Sources) {
	u.remove(tried)
	u.Pending, u.Digests = true, append(u.Digests, tried.Digest())
	u.Digests = u.Digests[max(0, len(u.Digests)-maxUnconfirmed):]
}

func (u *unconfirmed) remove(confirmed config.Sources) {
	if at := slices.Index(u.Digests, confirmed.Digest()); at >= 0 {
		u.Digests = slices.Delete(u.Digests, at, at+1)
	}
}

// loadUnconfirmed returns an empty record if none is stored, and with any error.
func loadUnconfirmed(dir string) (unconfirmed, error) {
	path := filepath.Join(dir, unconfirmedName)
	stored, _, err := statefile.ReadJSON[unconfirmed](path, path, unconfirmedVersion)
	return stored, err
}

// amendUnconfirmed writes only if the record changes or cannot be read.
func amendUnconfirmed(dir string, amend func(*unconfirmed)) error {
	before, damaged := loadUnconfirmed(dir)
	after := unconfirmed{unconfirmedVersion, before.Pending, slices.Clone(before.Digests)}
	if amend(&after); damaged == nil && after.Pending == before.Pending && slices.Equal(after.Digests, before.Digests) {
		return nil
	}
	text, err := json.Marshal(after)
	if err != nil {
		return err
	}
	return statefile.Replace(filepath.Join(dir, unconfirmedName), text)
}

// Substitute returns the last good configuration, and the reason, if c was tried and never confirmed.
// Otherwise it returns nil. It only reads, so it needs no lock on the state directory.
func Substitute(stateDir string, c *config.Config) (confirmed *config.Config, reason string, err error) {
	if stateDir == "" {
		return nil, "", nil
	}
	marks, damaged := loadUnconfirmed(stateDir)
	digest := c.Sources.Digest()
	if damaged == nil && !slices.Contains(marks.Digests, digest) {
		return nil, "", nil
	}
	confirmed, err = loadLastGood(stateDir)
	reason = c.Sources.Main + " was tried with --confirm-within and never confirmed"
	switch {
	case damaged != nil && confirmed == nil:
		return nil, "", nil
	case confirmed == nil:
		return nil, "", errors.Join(fmt.Errorf("%s, and no confirmed configuration can be read; correct the file, or remove %s to use it as it is",
			reason, filepath.Join(stateDir, unconfirmedName)), err)
	case confirmed.Sources.Digest() == digest:
		return nil, "", nil
	case damaged != nil:
		reason = fmt.Sprintf("it is not known whether %s was confirmed (%v)", c.Sources.Main, damaged)
	}
	return confirmed, reason, nil
}
