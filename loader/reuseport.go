package loader

import (
	"errors"
	"fmt"
	"os"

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
	spec, err := loadReuseport()
	if err != nil {
		return nil, err
	}
	array, err := ebpf.NewMap(spec.Maps["worker_loads"])
	if errors.Is(err, unix.EPERM) {
		return nil, fmt.Errorf("%w: steering by load needs CAP_BPF", os.ErrPermission)
	} else if err != nil {
		return nil, fmt.Errorf("create the workers' loads: %w", err)
	}
	fd, err := unix.FcntlInt(uintptr(array.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("share the workers' loads: %w", err), array.Close())
	}
	return &WorkerLoads{spec: spec, array: array, file: os.NewFile(uintptr(fd), "the workers' loads")}, nil
}

// File is the array's descriptor, for the engine to map. It gives access to
// nothing else, and is open until Close.
func (w *WorkerLoads) File() *os.File { return w.file }

// Steer sends each new connection of an address to the less loaded of two
// workers. It takes one listening TCP socket for each worker, in their order and
// all of one SO_REUSEPORT group; other members of the group get no more. It
// replaces earlier steering in one step, and lasts as long as the group does.
func (w *WorkerLoads) Steer(sockets []*os.File) error {
	if limit := int(w.array.MaxEntries()); len(sockets) < 2 || len(sockets) > limit {
		return fmt.Errorf("cannot steer among %d workers: it takes from 2 to %d", len(sockets), limit)
	}
	spec := w.spec.Copy()
	spec.Maps["worker_sockets"].MaxEntries = uint32(len(sockets))
	if err := spec.Variables["workers"].Set(uint32(len(sockets))); err != nil {
		return err
	}
	var objects reuseportObjects
	shared := map[string]*ebpf.Map{"worker_loads": w.array}
	if err := spec.LoadAndAssign(&objects, &ebpf.CollectionOptions{MapReplacements: shared}); err != nil {
		return fmt.Errorf("load the sk_reuseport program: %w", err)
	}
	defer objects.Close() // The group holds the program, and the program its maps.

	for worker, socket := range sockets {
		err := useSocket(socket, func(fd int) error { return objects.WorkerSockets.Put(uint32(worker), uint64(fd)) })
		if err != nil {
			return fmt.Errorf("add a socket to the sockmap: %w", err)
		}
	}
	return useSocket(sockets[0], func(fd int) error {
		err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_EBPF, objects.ChooseWorker.FD())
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
func useSocket(socket *os.File, use func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	if failure := raw.Control(func(fd uintptr) { err = use(int(fd)) }); failure != nil {
		return failure
	}
	return err
}
