package userspace

import (
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/report"
)

// callerSessions returns the SSH sessions of whoever is behind this process.
func callerSessions() []report.SSHSession {
	proc := os.DirFS("/proc")
	if os.Getenv("MAINPID") == "" {
		return sshSessions(proc, "self")
	}
	// systemd runs this command for a unit, and whoever asked for that waits in systemctl.
	return sshSessions(proc, processesNamed(proc, "systemctl")...)
}

func processesNamed(proc fs.FS, name string) (processes []string) {
	paths, _ := fs.Glob(proc, "[0-9]*/status")
	for _, status := range paths {
		if procField(proc, status, "\n", "Name:") == name {
			processes = append(processes, path.Dir(status))
		}
	}
	return processes
}

// sshSessions returns those through which the processes, or any ancestor, came in.
// Ancestors count because sudo drops SSH_CONNECTION. proc is /proc.
func sshSessions(proc fs.FS, processes ...string) (sessions []report.SSHSession) {
	const maxDepth = 256 // a reused process number could make a loop
	for _, process := range processes {
		for depth := 0; process != "" && process != "0" && depth < maxDepth; depth++ {
			session, found := parseSSHConnection(procField(proc, path.Join(process, "environ"), "\x00", "SSH_CONNECTION="))
			if found && !slices.Contains(sessions, session) {
				sessions = append(sessions, session)
			}
			process = procField(proc, path.Join(process, "status"), "\n", "PPid:")
		}
	}
	return sessions
}

// parseSSHConnection reads the client's address and port, and then the server's.
func parseSSHConnection(text string) (session report.SSHSession, ok bool) {
	words := strings.Fields(text)
	if len(words) != 4 {
		return session, false
	}
	end := func(address, port string) netip.AddrPort {
		parsed, _ := netip.ParseAddrPort(net.JoinHostPort(address, port))
		return netip.AddrPortFrom(parsed.Addr().WithZone("").Unmap(), parsed.Port())
	}
	session = report.SSHSession{Client: end(words[0], words[1]), Server: end(words[2], words[3])}
	return session, session.Client.IsValid() && session.Server.IsValid()
}

// procField returns what follows key in a file's records, or "" if the file is
// another user's, has gone, or lacks the key.
func procField(proc fs.FS, name, separator, key string) string {
	content, _ := fs.ReadFile(proc, name)
	for record := range strings.SplitSeq(string(content), separator) {
		if value, found := strings.CutPrefix(record, key); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
