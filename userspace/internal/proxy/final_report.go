package proxy

import (
	"encoding/json"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// keepFinalReportPipe holds on to the pipe for the final report, which would close with its command.
func (p *process) keepFinalReportPipe(passed *ipc.Descriptor) error {
	pipe, err := passed.File()
	if err != nil {
		return err
	}
	fd, err := unix.FcntlInt(pipe.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	p.finalReport.Close()
	p.finalReport = os.NewFile(uintptr(fd), passed.Name)
	return nil
}

// sendFinalReport gives the supervisor the final counters, if it asked for them.
func (p *process) sendFinalReport() {
	if p.finalReport != nil && p.engine != nil {
		_ = json.NewEncoder(p.finalReport).Encode(p.report()) // the supervisor may have gone
	}
	p.finalReport.Close()
}
