package service

import (
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/certs/acme"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/ipc"
)

// issuing holds the ACME manager for as long as the configuration names an issuer. Only the goroutine
// that runs commands changes it.
type issuing struct {
	manager atomic.Pointer[acme.Manager]
	folder  int // the manager's own descriptor
}

// prepare returns a manager that stores in the folder, or nil if there is no folder. It orders nothing.
func (i *issuing) prepare(folder *ipc.Descriptor, logger *slog.Logger) (*acme.Manager, error) {
	if folder == nil {
		return nil, nil
	}
	file, err := folder.File()
	if err != nil {
		return nil, err
	}
	if manager := i.manager.Load(); manager != nil {
		// The supervisor may have made the folder anew.
		return manager, os.NewSyscallError("dup3", unix.Dup3(int(file.Fd()), i.folder, unix.O_CLOEXEC))
	}
	if i.folder, err = unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	i.manager.Store(acme.New(fmt.Sprintf("/proc/self/fd/%d", i.folder), logger))
	return i.manager.Load(), nil
}

// follow keeps the certificates that the sites need, with the manager that they were built with.
func (i *issuing) follow(manager *acme.Manager, sites map[config.Address]*site) {
	if manager == nil {
		i.close()
		return
	}
	var subjects []acme.Subject
	for _, site := range sites {
		subjects = append(subjects, site.subjects...)
	}
	manager.Keep(subjects)
}

func (i *issuing) close() {
	if manager := i.manager.Swap(nil); manager != nil {
		manager.Close()
		unix.Close(i.folder)
	}
}

func (i *issuing) answer(w message.ResponseWriter, r *message.Request) bool {
	manager := i.manager.Load()
	return manager != nil && manager.AnswerRequest(w, r)
}

func (i *issuing) describe(r *ipc.Report) {
	if manager := i.manager.Load(); manager != nil {
		certificates, warnings := manager.Report()
		r.Certificates, r.Warnings = certificates, append(r.Warnings, warnings...)
	}
}
