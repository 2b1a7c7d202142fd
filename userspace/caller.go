package userspace

import (
	"fmt"
	"io/fs"
	"math"
	"net"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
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

// sshServers are the names of the processes that hold a session's socket.
var sshServers = []string{"sshd", "sshd-session", "dropbear"}

// sshSessions returns those through which the processes, or any ancestor, came in.
// Ancestors count because sudo drops SSH_CONNECTION. proc is /proc.
func sshSessions(proc fs.FS, processes ...string) (sessions []report.SSHSession) {
	for _, process := range processes {
		for _, session := range sessionsBehind(proc, process) {
			if !slices.Contains(sessions, session) {
				sessions = append(sessions, session)
			}
		}
	}
	return sessions
}

func sessionsBehind(proc fs.FS, process string) (sessions []report.SSHSession) {
	const maxDepth = 256 // a reused process number could make a loop
	for depth := 0; process != "" && process != "0" && depth < maxDepth; depth++ {
		status := path.Join(process, "status")
		session, found := parseSSHConnection(procField(proc, path.Join(process, "environ"), "\x00", "SSH_CONNECTION="))
		// After `ssh HOST doas ...` or `env -i`, no process is left that has the variable.
		if !found && len(sessions) == 0 && slices.Contains(sshServers, procField(proc, status, "\n", "Name:")) {
			session, found = firstConnection(proc, process)
		}
		if found {
			sessions = append(sessions, session)
		}
		process = procField(proc, status, "\n", "PPid:")
	}
	return sessions
}

// firstConnection returns a process's TCP connection with the lowest descriptor. An SSH server's others are forwarded ports.
func firstConnection(proc fs.FS, process string) (session report.SSHSession, found bool) {
	descriptors := map[string]int{} // by what they link to
	entries, _ := fs.ReadDir(proc, path.Join(process, "fd"))
	for _, entry := range entries {
		if target, err := fs.ReadLink(proc, path.Join(process, "fd", entry.Name())); err == nil {
			descriptors[target], _ = strconv.Atoi(entry.Name())
		}
	}
	if len(descriptors) == 0 { // another user's
		return session, false
	}
	end := func(ip net.IP, port uint16) netip.AddrPort {
		address, _ := netip.AddrFromSlice(ip)
		return netip.AddrPortFrom(address.Unmap(), port)
	}
	lowest := math.MaxInt
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, _ := netlink.SocketDiagTCP(family)
		for _, s := range sockets {
			if descriptor, held := descriptors[fmt.Sprintf("socket:[%d]", s.INode)]; held && s.State == netlink.TCP_ESTABLISHED && descriptor < lowest {
				lowest, found = descriptor, true
				session = report.SSHSession{Client: end(s.ID.Destination, s.ID.DestinationPort), Server: end(s.ID.Source, s.ID.SourcePort)}
			}
		}
	}
	return session, found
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
