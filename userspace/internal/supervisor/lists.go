package supervisor

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/ipc"
)

// shareLists gives the engine the lists after a feed has changed them. An engine that cannot take them
// is replaced.
func (s *supervisor) shareLists() {
	s.sharing.Lock()
	defer s.sharing.Unlock()
	engine := s.engine.Load()
	if engine.isLost() {
		return
	}
	if err := s.sendWithLists(engine, ipc.Command{}); err != nil {
		s.logger.Error("the engine did not take the new lists", "error", err)
		engine.retire()
	}
}

// sendWithLists adds the lists in force to a command, and returns once the engine has applied both.
// It needs the sharing mutex.
func (s *supervisor) sendWithLists(engine *engineProcess, command ipc.Command) error {
	table, roles := s.Lists()
	sealed, err := sealedFile("lists", table.Bytes())
	if err != nil {
		return err
	}
	defer sealed.Close()
	command.Lists = &ipc.Lists{Table: ipc.Pass(sealed), Roles: roles}
	_, err = engine.call(command, changeTimeout)
	if errors.Is(err, errEngineSilent) {
		engine.retire() // it might still apply the command, after we have given up on it
	}
	return err
}

// sealedFile returns a memfd that holds content and that nobody can change any more.
func sealedFile(name string, content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("cannot share the %s with the engine: %w", name, err)
	}
	file := os.NewFile(uintptr(fd), name)
	if _, err = file.Write(content); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("cannot share the %s with the engine: %w", name, err)
	}
	return file, nil
}
