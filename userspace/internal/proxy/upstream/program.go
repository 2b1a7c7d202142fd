package upstream

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"sync/atomic"
)

// A listeningProgram remembers what listens on a server's Unix socket. No reply can tell that, since a
// relay may stand in between.
type listeningProgram struct{ last atomic.Pointer[process] }

type process struct {
	id       int
	isPHPFPM bool
}

// isPHPFPM says no unless it can see that process.
func (p *listeningProgram) isPHPFPM(socket net.Conn) bool {
	local, ok := socket.(interface{ PeerPID() int })
	if !ok {
		return false
	}
	id := local.PeerPID()
	if id == 0 {
		return false
	}
	known := p.last.Load()
	if known == nil || known.id != id {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", id))
		known = &process{id, bytes.HasPrefix(name, []byte("php-fpm"))}
		p.last.Store(known)
	}
	return known.isPHPFPM
}
