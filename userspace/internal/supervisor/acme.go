package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	// acmeFolderName ends in the version of the folder's format.
	acmeFolderName = "acme-v1"
	acmeSpareName  = "acme-unsaved-v1"
	// acmeFolderDepth is twice the nesting that the engine needs.
	acmeFolderDepth = 8
	// acmeFolderCheck is how soon a folder that was removed is made again.
	acmeFolderCheck = 2 * time.Second
	// renewalPatience is less than a caller's on the control socket.
	renewalPatience = 4 * time.Minute
)

// An acmeFolder is the one part of the state directory that belongs to the engine's user. The engine
// gets it as a descriptor, and so needs no right to the folders above. What cannot be written there goes
// to a spare in the run directory, so that a new engine need not order it again. The changing lock guards it.
type acmeFolder struct {
	dir, spare *os.File // nil until a configuration names an issuer, and while they cannot be opened
	temporary  bool

	configured bool // an engine has had a configuration, with an issuer or without
	sent       *ipc.ACMEFolder
	sentTo     uint32 // a user
	check      *time.Timer
}

func namesIssuer(c *config.Config) bool {
	return slices.ContainsFunc(c.Listeners, func(l config.Listener) bool { return l.TLS != nil && l.TLS.ACME != nil })
}

// lend readies the folder for an engine, or returns nil if the configuration has no use for it. A bad
// folder stops no start and no engine's return. It fails only a reload that brings ACME or another user.
func (f *acmeFolder) lend(engine *engineProcess, c *config.Config, options Options) (*ipc.ACMEFolder, error) {
	user := cmp.Or(engine.command.SysProcAttr.Credential, new(syscall.Credential)).Uid
	chosen := f.configured && (f.sent == nil || f.sentTo != user)
	if f.configured = true; !namesIssuer(c) {
		f.sent = nil
		return nil, nil
	}
	folder, err := f.ready(engine, options)
	if err != nil && chosen && !errors.Is(err, unix.EROFS) {
		return nil, err
	}
	f.sent, f.sentTo = folder, user
	return folder, nil
}

// ready returns as much as can be used, whatever the error.
func (f *acmeFolder) ready(engine *engineProcess, options Options) (*ipc.ACMEFolder, error) {
	err := f.open(options)
	if err != nil {
		err = fmt.Errorf("cannot open the folder for ACME: %w", err)
	}
	err = cmp.Or(err, f.giveTo(engine))
	folder := &ipc.ACMEFolder{Home: ipc.Pass(f.dir), Spare: ipc.Pass(f.spare), Name: filepath.Join(options.StateDir, acmeFolderName)}
	if f.dir != nil {
		folder.Name = f.dir.Name()
	}
	if err != nil {
		folder.Problem = err.Error()
	}
	return folder, err
}

func (f *acmeFolder) open(options Options) (err error) {
	path := filepath.Join(options.StateDir, acmeFolderName)
	switch f.temporary = options.Ephemeral; {
	case f.temporary && isInPlace(f.dir):
		return nil
	case f.temporary:
		if path, err = os.MkdirTemp("", "cutwater-acme-"); err != nil {
			return err
		}
	default:
		f.spare, _ = reopenFolder(f.spare, filepath.Join(options.RunDir, acmeSpareName)) // the engine still has its memory
		_ = os.MkdirAll(options.StateDir, 0o711)                                         // the next step says what is wrong
	}
	f.dir, err = reopenFolder(f.dir, path)
	return err
}

// reopenFolder returns dir while it is at its path. Otherwise it opens or makes the folder there.
func reopenFolder(dir *os.File, path string) (*os.File, error) {
	if isInPlace(dir) {
		return dir, nil
	}
	dir.Close()
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

func isInPlace(dir *os.File) bool {
	opened, err := dir.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(dir.Name())
	return err == nil && os.SameFile(opened, named)
}

func (f *acmeFolder) close() {
	if f.check != nil {
		f.check.Stop()
	}
	f.dir.Close()
	f.spare.Close()
	if f.temporary && f.dir != nil {
		os.RemoveAll(f.dir.Name())
	}
}

// giveTo makes an engine's user the owner of the folders and their contents, if it is not already.
func (f *acmeFolder) giveTo(engine *engineProcess) error {
	if engine == nil || engine.command.SysProcAttr.Credential == nil {
		return nil
	}
	user := engine.command.SysProcAttr.Credential
	_ = giveFolder(f.spare, user) // as in open
	return giveFolder(f.dir, user)
}

func giveFolder(dir *os.File, user *syscall.Credential) error {
	if dir == nil {
		return nil
	}
	var status unix.Stat_t
	err := unix.Fstat(int(dir.Fd()), &status)
	if err == nil && status.Uid != user.Uid {
		err = handOver(int(dir.Fd()), ".", int(user.Uid), int(user.Gid), acmeFolderDepth)
	}
	if err != nil {
		return fmt.Errorf("cannot give %s to engine.user, which takes CAP_CHOWN and CAP_DAC_OVERRIDE: %w", dir.Name(), err)
	}
	return nil
}

// watchACMEFolder gives the engine a folder that is new or has become usable, now and for as long as
// the configuration names an issuer. The caller holds the changing lock.
func (s *supervisor) watchACMEFolder() {
	f, engine := &s.acme, s.engine.Load()
	if s.stopping || !namesIssuer(s.current.Load().config) {
		return
	}
	if folder, _ := f.ready(engine, s.options); !folder.Equal(f.sent) {
		if _, err := engine.call(ipc.Command{ACMEFolder: folder}, reportTimeout); err == nil {
			f.sent = folder
		}
	}
	if f.check != nil {
		f.check.Stop()
	}
	f.check = time.AfterFunc(acmeFolderCheck, func() {
		s.changing.Lock()
		defer s.changing.Unlock()
		s.watchACMEFolder()
	})
}

// RenewCertificates has the engine order now. It holds no lock, and the orders go on if the caller leaves.
func (s *supervisor) RenewCertificates(ctx context.Context, host string) (report.Certificates, error) {
	var event ipc.Event
	answered := make(chan error, 1)
	go func() {
		var err error
		event, err = s.engine.Load().call(ipc.Command{Renew: &ipc.Renewal{Host: host, Patience: renewalPatience}}, renewalPatience+changeTimeout)
		answered <- err
	}()
	select {
	case <-ctx.Done():
		return report.Certificates{}, errors.New("the daemon is stopping or upgrading; `cutwater certificates` will show the outcome")
	case err := <-answered:
		if errors.Is(err, errEngineLost) || errors.Is(err, errEngineSilent) {
			err = fmt.Errorf("%w; try again once `cutwater status` is ready", err)
		}
		return report.Certificates{Certificates: event.Renewed}, err
	}
}
