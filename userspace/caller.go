package userspace

import (
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strings"
)

// sshPeers returns the addresses from which a process, or any ancestor, came in
// over SSH. Ancestors count because sudo drops SSH_CONNECTION. proc is /proc.
func sshPeers(proc fs.FS, process string) (peers []netip.Addr) {
	const maxDepth = 256 // a reused process number could make a loop
	for depth := 0; process != "" && process != "0" && depth < maxDepth; depth++ {
		client, _, _ := strings.Cut(procField(proc, path.Join(process, "environ"), "\x00", "SSH_CONNECTION="), " ")
		if peer, err := netip.ParseAddr(client); err == nil {
			if peer = peer.WithZone("").Unmap(); !slices.Contains(peers, peer) {
				peers = append(peers, peer)
			}
		}
		process = procField(proc, path.Join(process, "status"), "\n", "PPid:")
	}
	return peers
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
