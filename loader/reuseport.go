package loader

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target bpfel -no-global-types -output-stem reuseport reuseport ../bpf/reuseport.c -- -mcpu=v3 -Wall -Werror -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu

// WorkerLoads is an array in which an engine publishes its workers' loads, and
// by which the kernel chooses among their sockets. Nothing of it is pinned.
type WorkerLoads struct {
	spec  *ebpf.CollectionSpec
	array *ebpf.Map
	file  *os.File
}

// NewWorkerLoads makes an array in which every worker is idle.
func NewWorkerLoads() (*WorkerLoads, error) {
	if err := checkPrivilegesFor("steering by load"); err != nil {
		return nil, err
	}
	spec, err := loadReuseport()
	if err != nil {
		return nil, err
	}
	array, err := ebpf.NewMap(spec.Maps["worker_loads"])
	if err != nil {
		return nil, fmt.Errorf("create the workers' loads: %w", err)
	}
	fd, err := unix.FcntlInt(uintptr(array.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("share the workers' loads: %w", err), array.Close())
	}
	return &WorkerLoads{spec: spec, array: array, file: os.NewFile(uintptr(fd), "the workers' loads")}, nil
}

// File is the array's descriptor, for the engine to map: a struct worker_load of
// bpf/reuseport.c for each worker. It gives access to nothing else, and is open until Close.
func (w *WorkerLoads) File() *os.File { return w.file }

// Steer sends each new connection to the less loaded of two workers. A group is
// all the listening TCP sockets that share one address by SO_REUSEPORT. They
// begin with one for each worker, in order, and the rest get no connections.
// A group's earlier steering is replaced in one step, and the new lasts as long
// as the group does. After a failure, some groups may have it.
func (w *WorkerLoads) Steer(workers int, groups ...[]*os.File) error {
	if limit := int(w.array.MaxEntries()); workers < 2 || workers > limit {
		return fmt.Errorf("cannot steer among %d workers: it takes from 2 to %d", workers, limit)
	}
	if len(groups) == 0 {
		return nil
	}
	spec := w.spec.Copy()
	spec.Maps["worker_sockets"].MaxEntries = uint32(workers * len(groups))
	spec.Maps["group_starts"].MaxEntries = uint32(len(slices.Concat(groups...)))
	if err := spec.Variables["workers"].Set(uint32(workers)); err != nil {
		return err
	}
	var objects reuseportObjects
	shared := map[string]*ebpf.Map{"worker_loads": w.array}
	// Without the variables, whose mapping would last until a garbage collection.
	wanted := struct {
		Programs *reuseportPrograms
		Maps     *reuseportMaps
	}{&objects.reuseportPrograms, &objects.reuseportMaps}
	if err := spec.LoadAndAssign(&wanted, &ebpf.CollectionOptions{MapReplacements: shared}); err != nil {
		return fmt.Errorf("load the sk_reuseport program: %w", err)
	}
	defer objects.Close() // The groups hold the program, and the program its maps.

	for i, group := range groups {
		if len(group) < workers {
			return fmt.Errorf("cannot steer among %d workers with %d sockets", workers, len(group))
		}
		if err := objects.steer(group, uint32(i*workers), workers); err != nil {
			return fmt.Errorf("%s: %w", group[0].Name(), err)
		}
	}
	return nil
}

// steer enters a group in the maps, from start on, and attaches the program to it.
func (o *reuseportObjects) steer(group []*os.File, start uint32, workers int) error {
	for i, socket := range group {
		err := useSocket(socket, func(fd int) error {
			cookie, err := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_COOKIE)
			if err == nil && i < workers {
				err = o.WorkerSockets.Put(start+uint32(i), uint64(fd))
			}
			if err != nil {
				return err
			}
			return o.GroupStarts.Put(cookie, start)
		})
		if err != nil {
			return fmt.Errorf("add a socket to the sockmap: %w", err)
		}
	}
	return useSocket(group[0], func(fd int) error {
		err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_EBPF, o.ChooseWorker.FD())
		return os.NewSyscallError("attach the sk_reuseport program", err)
	})
}

// Close leaves the steering, and the engine's mapping, working.
func (w *WorkerLoads) Close() error { return errors.Join(w.file.Close(), w.array.Close()) }

// SteerByHash undoes Steer for the socket's group, if there is anything to undo.
func SteerByHash(socket *os.File) error {
	return useSocket(socket, func(fd int) error {
		err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_REUSEPORT_BPF, 0)
		if errors.Is(err, unix.ENOENT) {
			return nil
		}
		return os.NewSyscallError("detach the sk_reuseport program", err)
	})
}

// useSocket avoids File.Fd, which may make the socket blocking for all its holders.
func useSocket(socket syscall.Conn, use func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	if failure := raw.Control(func(fd uintptr) { err = use(int(fd)) }); failure != nil {
		return failure
	}
	return err
}
