package firewall

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/statefile"
)

// A policy is what one configuration asks of the firewall. It never changes.
type policy struct {
	config   *config.Config
	table    *lists.Table
	roles    Roles
	services []netip.AddrPort // of our own listeners, in the file's order
}

func compile(c *config.Config) (*policy, error) {
	const trustedProxies lists.Set = 1 << 0
	trusted := make([]netip.Prefix, len(c.TrustedProxies))
	for i, entry := range c.TrustedProxies {
		trusted[i] = entry.Prefix
	}
	table, err := lists.Compile(trusted)
	if err != nil {
		return nil, fmt.Errorf("compile trusted_proxies: %w", err)
	}
	p := &policy{config: c, table: table, roles: Roles{Trusted: trustedProxies, Exempt: trustedProxies}}
	for _, listener := range c.Listeners {
		for _, address := range listener.Addresses {
			p.services = append(p.services, address.AddrPorts()...)
		}
	}
	return p, nil
}

func (p *policy) exempts(address netip.Addr) bool {
	return p.table.Lookup(address)&p.roles.Exempt != 0
}

// trustedEntry returns the first line of trusted_proxies that overlaps the prefix.
func (p *policy) trustedEntry(prefix netip.Prefix) (config.Prefix, bool) {
	if prefix.IsSingleIP() && !p.exempts(prefix.Addr()) {
		return config.Prefix{}, false
	}
	for _, entry := range p.config.TrustedProxies {
		if entry.Prefix.Overlaps(prefix) {
			return entry, true
		}
	}
	return config.Prefix{}, false
}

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
func loadLastGood(dir string) (*policy, error) {
	path := filepath.Join(dir, lastGoodName)
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var stored lastGood
	if err := json.Unmarshal(text, &stored); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if stored.Version != lastGoodVersion {
		return nil, fmt.Errorf("%s has format version %d, and this program reads version %d", path, stored.Version, lastGoodVersion)
	}
	return parsePolicy(config.Sources{Main: stored.Main, Dir: stored.Dir, Files: stored.Files})
}

// emptyPolicy is that of a file that sets nothing.
func emptyPolicy() (*policy, error) {
	return parsePolicy(config.Sources{Main: "defaults", Files: map[string][]byte{"defaults": []byte("{}")}})
}

func parsePolicy(sources config.Sources) (*policy, error) {
	c, err := config.Parse(sources)
	if err != nil {
		return nil, err
	}
	return compile(c)
}
