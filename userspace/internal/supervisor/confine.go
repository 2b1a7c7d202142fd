package supervisor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/shared/logging"
)

// engineCommand describes an engine process that runs as the named user, if we are root.
func engineCommand(userName string, link *os.File) (*exec.Cmd, error) {
	credential, err := engineCredential(userName)
	if err != nil {
		return nil, err
	}
	return &exec.Cmd{
		// The running binary, even if the file on disk has been replaced.
		Path:       "/proc/self/exe",
		Args:       []string{"cutwater", "engine"},
		Env:        slices.DeleteFunc(os.Environ(), isPrivateVariable),
		Dir:        "/",
		Stdout:     os.Stdout,
		Stderr:     os.Stderr,
		ExtraFiles: []*os.File{link},
		// A session of its own keeps the terminal's signals, and the terminal, from the engine.
		SysProcAttr: &syscall.SysProcAttr{Credential: credential, Setsid: true},
	}, nil
}

// isPrivateVariable is true of all but what the log, the Go runtime and its libraries read.
func isPrivateVariable(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return !slices.Contains([]string{
		"GODEBUG", "GOGC", "GOMAXPROCS", "GOMEMLIMIT", "GOTRACEBACK", "GORACE", "GOCOVERDIR",
		"TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", logging.FormatVariable, logging.LevelVariable,
	}, name)
}

// engineCredential returns nil if the engine has to stay our own user.
func engineCredential(name string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := lookUpEngineUser(name)
	if err != nil {
		return nil, fmt.Errorf("engine.user: %w; create the user or name another", err)
	}
	groups, err := account.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("engine.user: the groups of %s: %w", account.Username, err)
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("engine.user: %s: %w", account.Username, err)
		}
		ids = append(ids, uint32(id))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, nil
}

func lookUpEngineUser(name string) (*user.User, error) {
	if name != "" {
		return user.Lookup(name)
	}
	if account, err := user.Lookup("cutwater"); err == nil {
		return account, nil
	}
	return user.Lookup("nobody")
}

// startConfined starts a process that has no capability and can gain none. These are properties of
// a thread, so the child is forked from one that gives them up and then ends.
func startConfined(command *exec.Cmd) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread cannot end. While it is held here, the next try gets another.
			defer runtime.UnlockOSThread()
			result <- startConfined(command)
			return
		}
		if err := confineThread(command.SysProcAttr.Credential); err != nil {
			result <- fmt.Errorf("cannot give up privileges for the engine: %w", err)
			return
		}
		err := command.Start()
		if errors.Is(err, os.ErrPermission) {
			err = fmt.Errorf("%w; engine.user must be able to execute this binary, and root needs CAP_SETUID and CAP_SETGID to become that user", err)
		}
		result <- err
	}()
	return <-result
}

func confineThread(credential *syscall.Credential) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// Emptying the bounding set needs CAP_SETPCAP. Without it no_new_privs still holds the child to
	// the capabilities that are left below.
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil; {
		capability++
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held, kept [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return err
	}
	if credential != nil {
		// The child needs these two to change user, and loses them by doing so.
		kept[0].Permitted = held[0].Permitted & (1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID)
		kept[0].Effective = kept[0].Permitted
	}
	return unix.Capset(&header, &kept[0])
}
