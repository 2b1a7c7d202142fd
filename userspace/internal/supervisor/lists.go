package supervisor

import (
	"errors"
	"fmt"
	"hash/maphash"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// A listsEdition tells one set of lists from another, without keeping either alive.
type listsEdition struct {
	table uint64
	roles lists.Roles
}

var editionSeed = maphash.MakeSeed()

func editionOf(table *lists.Table, roles lists.Roles) listsEdition {
	return listsEdition{maphash.Bytes(editionSeed, table.Bytes()), roles}
}

// shareLists gives the engine the lists in force, unless it has them. An engine that cannot take them
// is replaced.
func (s *supervisor) shareLists() {
	s.sharing.Lock()
	defer s.sharing.Unlock()
	engine := s.engine.Load()
	if engine.isLost() || engine.lists == editionOf(s.Lists()) {
		return
	}
	if err := s.sendLists(engine); err != nil {
		s.logger.Error("the engine did not take the new lists", "error", err)
		engine.retire()
	}
}

// sendWithLists returns once the engine has applied the lists in force, and then the command. They go
// apart, so that after a failure it is known which lists the engine has. It needs the sharing mutex.
func (s *supervisor) sendWithLists(engine *engineProcess, command ipc.Command) error {
	if err := s.sendLists(engine); err != nil {
		return err
	}
	return engine.change(command)
}

func (s *supervisor) sendLists(engine *engineProcess) error {
	table, roles := s.Lists()
	sealed, err := sealedFile("lists", table.Bytes())
	if err != nil {
		return err
	}
	defer sealed.Close()
	if err := engine.change(ipc.Command{Lists: &ipc.Lists{Table: ipc.Pass(sealed), Roles: roles}}); err != nil {
		return err
	}
	engine.lists = editionOf(table, roles)
	return nil
}

func (p *engineProcess) change(command ipc.Command) error {
	_, err := p.call(command, changeTimeout)
	if errors.Is(err, errEngineSilent) {
		p.retire() // it might still apply the command, after we have given up on it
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
