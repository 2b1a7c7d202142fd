package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// A pin directory holds these. A BPF file system has no plain files, so text is
// kept as the target of a symbolic link.
//
//	current/layout        text: layoutVersion
//	current/program       and each other program and map, by its name
//	next/                 the same, while a switch is prepared
//	links/NIC/link        alike in every version, so that any can adopt or detach it
//	links/NIC/tcx         the link that accepts SYN cookies, if there is one
//	links/NIC/egress      the egress program's link, where the kernel has tcx
//	links/NIC/mode        text: the mode, a space, and any reason for a fallback
const (
	currentDir = "current"
	nextDir    = "next"
	linksDir   = "links"

	// layoutVersion changes with the name, key, value or meaning of any pinned map.
	layoutVersion = "8"
)

// ErrLocked means that another Datapath has the pin directory open.
var ErrLocked = errors.New("another Cutwater process is using it: stop that one, or choose another --pin-dir")

// Pinned reports whether dir holds a program or links for Open to adopt.
func Pinned(dir string) bool {
	if dir == "" {
		return false
	}
	links, _ := os.ReadDir(filepath.Join(dir, linksDir))
	_, err := os.Stat(filepath.Join(dir, currentDir))
	return err == nil || len(links) > 0
}

// pinDir is a locked pin directory. A nil one accepts every change and keeps none.
type pinDir struct {
	root string
	lock *os.File
}

func lockPinDir(root string) (*pinDir, error) {
	lock, err := openOnBPFFS(root)
	if err != nil {
		return nil, fmt.Errorf("pin directory %s: %w", root, err)
	}
	if err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrLocked
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("pin directory %s: %w", root, err), lock.Close())
	}
	return &pinDir{root, lock}, nil
}

// checkBPFFS asks of the nearest directory that exists.
func checkBPFFS(dir string) error {
	var system unix.Statfs_t
	existing := filepath.Clean(dir)
	err := unix.Statfs(existing, &system)
	for errors.Is(err, fs.ErrNotExist) && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
		err = unix.Statfs(existing, &system)
	}
	if err != nil {
		return err
	}
	if uint32(system.Type) != unix.BPF_FS_MAGIC {
		return errors.New("not on a BPF file system: run `mount -t bpf bpf /sys/fs/bpf`, and keep --pin-dir under it")
	}
	return nil
}

// openOnBPFFS creates the directory, but only inside a BPF file system.
func openOnBPFFS(dir string) (*os.File, error) {
	if err := checkBPFFS(dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w (a BPF file system allows no dot in a name, and this user must be able to write there)", err)
	}
	return os.Open(dir)
}

func (p *pinDir) unlock() error {
	if p == nil {
		return nil
	}
	_ = unix.Rmdir(p.root) // succeeds only if nothing is pinned
	// Closing is not enough while a child between fork and exec shares the descriptor.
	return errors.Join(unix.Flock(int(p.lock.Fd()), unix.LOCK_UN), p.lock.Close())
}

func (p *pinDir) path(names ...string) string { return filepath.Join(p.root, filepath.Join(names...)) }

func (p *pinDir) removeAll() error {
	if p == nil {
		return nil
	}
	return errors.Join(os.RemoveAll(p.path(linksDir)), os.RemoveAll(p.path(nextDir)), os.RemoveAll(p.path(currentDir)))
}

// loadGeneration returns nil if none is pinned, and ErrOutdated for one that has
// another layout or has lost a pin.
func (p *pinDir) loadGeneration() (*generation, error) {
	if _, err := os.Stat(p.path(currentDir)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	g := &generation{maps: map[string]*ebpf.Map{}}
	err := g.loadPins(p.path(currentDir))
	if err == nil {
		return g, nil
	}
	g.close()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrOutdated
	}
	return nil, err
}

func (g *generation) loadPins(dir string) error {
	layout, err := os.Readlink(filepath.Join(dir, "layout"))
	if err != nil {
		return err
	}
	if layout != layoutVersion {
		return ErrOutdated
	}
	g.program.framings = framings{g.maps}
	for name, program := range g.program.byPin() {
		if *program, err = ebpf.LoadPinnedProgram(filepath.Join(dir, name), nil); err != nil {
			return err
		}
	}
	for _, name := range allMaps {
		if g.maps[name], err = ebpf.LoadPinnedMap(filepath.Join(dir, name), nil); err != nil {
			return err
		}
	}
	if g.manifest, err = readManifest(g.maps[manifestMap]); err != nil {
		return err
	}
	g.bans, err = openBanTable(g.maps)
	return err
}

func (g *generation) pin(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	err := os.Symlink(layoutVersion, filepath.Join(dir, "layout"))
	for name, program := range g.program.byPin() {
		err = errors.Join(err, pinCopy(*program, filepath.Join(dir, name)))
	}
	for name, m := range g.maps {
		err = errors.Join(err, pinCopy(m, filepath.Join(dir, name)))
	}
	return err
}

// pinCopy leaves the object unaware of the pin, or its next Pin would move this one.
func pinCopy[T interface {
	Clone() (T, error)
	Pin(string) error
	Close() error
}](object T, path string) error {
	clone, err := object.Clone()
	if err != nil {
		return err
	}
	return errors.Join(clone.Pin(path), clone.Close())
}

// replaceGeneration pins g aside, activates it, and only then makes it current.
func (p *pinDir) replaceGeneration(g *generation, activate func() error) error {
	if p == nil {
		return activate()
	}
	next, current := p.path(nextDir), p.path(currentDir)
	if err := os.RemoveAll(next); err != nil {
		return err
	}
	defer os.RemoveAll(next)
	if err := g.pin(next); err != nil {
		return err
	}
	if err := activate(); err != nil {
		return err
	}
	err := unix.Renameat2(unix.AT_FDCWD, next, unix.AT_FDCWD, current, unix.RENAME_EXCHANGE)
	if errors.Is(err, fs.ErrNotExist) {
		return os.Rename(next, current)
	}
	return err
}

// ensureGeneration pins g again after removeAll.
func (p *pinDir) ensureGeneration(g *generation) error {
	if p == nil {
		return nil
	}
	if _, err := os.Stat(p.path(currentDir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return p.replaceGeneration(g, func() error { return nil })
}

// A BPF file system allows no dot in a name, and an interface no colon.
func (p *pinDir) nicDir(name string) string {
	return p.path(linksDir, strings.ReplaceAll(name, ".", ":"))
}

func (p *pinDir) loadNICs(into map[string]*nic) error {
	entries, err := os.ReadDir(p.path(linksDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		name := strings.ReplaceAll(entry.Name(), ":", ".")
		adopted, err := loadNIC(p.nicDir(name), name)
		if errors.Is(err, fs.ErrNotExist) { // a crash cut addNIC or removeNIC short
			err = p.removeNIC(name)
		} else if err == nil {
			adopted.pins, into[name] = p, adopted
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func loadNIC(dir, name string) (*nic, error) {
	text, err := os.Readlink(filepath.Join(dir, "mode"))
	if err != nil {
		return nil, err
	}
	mode, fallback, _ := strings.Cut(text, " ")
	n := &nic{name: name, wanted: Auto, mode: Mode(mode), fallback: fallback}
	if !n.satisfies(Auto) {
		n.wanted = n.mode
	}
	if n.link, err = link.LoadPinnedLink(filepath.Join(dir, "link"), nil); err != nil {
		return nil, err
	}
	if n.tcx, err = link.LoadPinnedLink(filepath.Join(dir, "tcx"), nil); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, n.close())
	}
	if n.egress, err = link.LoadPinnedLink(filepath.Join(dir, "egress"), nil); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, n.close())
	}
	return n, nil
}

func (p *pinDir) setEgress(name string, attached link.Link) error {
	if p == nil || attached == nil {
		return nil
	}
	path := filepath.Join(p.nicDir(name), "egress")
	return errors.Join(os.RemoveAll(path), attached.Pin(path))
}

func (p *pinDir) setTCX(name string, attached link.Link) error {
	if p == nil {
		return nil
	}
	path := filepath.Join(p.nicDir(name), "tcx")
	return errors.Join(os.RemoveAll(path), attached.Pin(path))
}

func (p *pinDir) addNIC(n *nic) error {
	if p == nil {
		return nil
	}
	dir := p.nicDir(n.name)
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		err = os.Symlink(string(n.mode)+" "+n.fallback, filepath.Join(dir, "mode"))
	}
	if err == nil {
		err = p.setEgress(n.name, n.egress)
	}
	if err == nil {
		err = n.link.Pin(filepath.Join(dir, "link"))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	n.pins = p
	return nil
}

func (p *pinDir) renameNIC(from, to string) error {
	if p == nil {
		return nil
	}
	return os.Rename(p.nicDir(from), p.nicDir(to))
}

func (p *pinDir) removeNIC(name string) error {
	if p == nil {
		return nil
	}
	return os.RemoveAll(p.nicDir(name))
}
