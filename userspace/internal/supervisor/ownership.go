package supervisor

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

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
