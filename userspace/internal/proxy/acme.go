package proxy

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/acme"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// issuing holds the ACME manager for as long as the configuration names an issuer. Only the goroutine
// that runs commands changes it.
type issuing struct {
	manager atomic.Pointer[acme.Manager]
	folders []int // the manager's own descriptors
}

// prepare returns a manager that stores in the folder, or nil if there is no folder. It orders nothing.
func (i *issuing) prepare(folder *ipc.ACMEFolder, logger *slog.Logger) (*acme.Manager, error) {
	if folder == nil {
		return nil, nil
	}
	previous := len(i.folders)
	home, homeErr := i.hold(folder.Home)
	spare, spareErr := i.hold(folder.Spare)
	if err := cmp.Or(homeErr, spareErr); err != nil {
		return nil, err // the next call or close releases what was held
	}
	folders := acme.Folders{Home: home, Spare: spare, Name: folder.Name, Problem: folder.Problem}
	if manager := i.manager.Load(); manager != nil {
		manager.Use(folders) // the supervisor may have made them anew
	} else {
		i.manager.Store(acme.New(folders, logger))
	}
	i.release(previous)
	return i.manager.Load(), nil
}

// hold returns a path to a folder that stays good after its command is closed.
func (i *issuing) hold(folder *ipc.Descriptor) (string, error) {
	file, err := folder.File()
	if file == nil {
		return "", err
	}
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return "", os.NewSyscallError("fcntl", err)
	}
	i.folders = append(i.folders, fd)
	return fmt.Sprintf("/proc/self/fd/%d", fd), nil
}

// release closes the oldest descriptors.
func (i *issuing) release(count int) {
	for _, fd := range i.folders[:count] {
		unix.Close(fd)
	}
	i.folders = slices.Delete(i.folders, 0, count)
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
	}
	i.release(len(i.folders))
}

// renew answers its command when the orders are over. Other commands do not wait for it.
func (i *issuing) renew(link *ipc.EngineEnd, command ipc.Command) {
	ctx, cancel := context.WithTimeout(context.Background(), command.Renew.Patience)
	defer cancel()
	answer, err := ipc.Event{ID: command.ID}, acme.NothingToRenew(command.Renew.Host)
	if manager := i.manager.Load(); manager != nil {
		answer.Renewed, err = manager.Renew(ctx, command.Renew.Host)
	}
	if err != nil {
		answer.Error = err.Error()
	}
	_ = link.Send(answer) // the next command meets a broken link too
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
