package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/ipc"
)

const (
	// acmeFolderName ends in the version of the folder's format.
	acmeFolderName = "acme-v1"
	// acmeFolderDepth is twice the nesting that the engine needs.
	acmeFolderDepth = 8
)

// An acmeFolder is the one part of the state directory that belongs to the engine's user. The engine
// gets it as a descriptor, and so needs no right to the folders above.
type acmeFolder struct {
	dir       *os.File // nil until a configuration names an issuer
	temporary bool
}

// lend readies the folder for an engine, or returns nil if the configuration has no use for it.
func (f *acmeFolder) lend(engine *engineProcess, c *config.Config, options Options) (*ipc.Descriptor, error) {
	if !slices.ContainsFunc(c.Listeners, func(l config.Listener) bool { return l.TLS != nil && l.TLS.ACME != nil }) {
		return nil, nil
	}
	if err := f.open(options); err != nil {
		return nil, fmt.Errorf("cannot open the folder for ACME: %w", err)
	}
	return ipc.Pass(f.dir), f.giveTo(engine)
}

func (f *acmeFolder) open(options Options) (err error) {
	path := filepath.Join(options.StateDir, acmeFolderName)
	switch {
	case f.dir != nil && !isDeleted(f.dir):
		return nil
	case options.Ephemeral:
		path, err = os.MkdirTemp("", "cutwater-acme-")
	default:
		err = os.Mkdir(path, 0o700)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	f.close()
	f.temporary = options.Ephemeral
	f.dir, err = os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	return err
}

func isDeleted(dir *os.File) bool {
	var status unix.Stat_t
	return unix.Fstat(int(dir.Fd()), &status) != nil || status.Nlink == 0
}

func (f *acmeFolder) close() {
	if f.dir == nil {
		return
	}
	f.dir.Close()
	if f.temporary {
		os.RemoveAll(f.dir.Name())
	}
}

// giveTo makes an engine's user the owner of the folder and its contents, if it is not already.
func (f *acmeFolder) giveTo(engine *engineProcess) error {
	if f.dir == nil || engine == nil || engine.command.SysProcAttr.Credential == nil {
		return nil
	}
	user := engine.command.SysProcAttr.Credential
	var status unix.Stat_t
	err := unix.Fstat(int(f.dir.Fd()), &status)
	if err == nil && status.Uid != user.Uid {
		err = handOver(int(f.dir.Fd()), ".", int(user.Uid), int(user.Gid), acmeFolderDepth)
	}
	if err != nil {
		return fmt.Errorf("cannot give %s to engine.user, which takes CAP_CHOWN and CAP_DAC_OVERRIDE: %w", f.dir.Name(), err)
	}
	return nil
}

// handOver changes the owner of a tree that an engine may have filled with traps, and may still be
// changing. It follows no symbolic link, passes over a file that has a second name, and changes only
// what it has opened and examined. A folder comes after its contents, so a run cut short is repeated.
func handOver(parent int, name string, uid, gid, depth int) error {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	var status unix.Stat_t
	if err := unix.Fstat(fd, &status); err != nil {
		return err
	}
	switch kind := status.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR && depth > 0:
		children, err := listFolder(fd)
		if err != nil {
			return err
		}
		for _, child := range children {
			if err := handOver(fd, child, uid, gid, depth-1); err != nil {
				return err
			}
		}
	case kind != unix.S_IFREG || status.Nlink != 1:
		return nil
	}
	return unix.Fchownat(fd, "", uid, gid, unix.AT_EMPTY_PATH)
}

func listFolder(folder int) ([]string, error) {
	fd, err := unix.Openat(folder, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), acmeFolderName)
	defer dir.Close()
	return dir.Readdirnames(0)
}
