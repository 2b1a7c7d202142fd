// Package doctor says what on this host would stop or hamper Cutwater, and how to mend it. It changes nothing.
package doctor

import (
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// An examination collects the findings, in the order in which they are shown.
type examination struct {
	checks []report.Checkup
	nic    string // the one that is being examined
	// withoutXDP is the result of whatever rules XDP out. The proxy needs none, so it is a failure only if a NIC was named.
	withoutXDP string
}

// Examine checks the host, and the named NIC or else those that have a default route.
func Examine(nic, pinDir string) report.Diagnosis {
	e := &examination{withoutXDP: report.CheckWarning}
	if nic != "" {
		e.withoutXDP = report.CheckFailed
	}
	e.checkKernel()
	e.checkBPF(pinDir)
	e.checkEngineUser()
	e.checkRing()
	e.checkSysctls()
	e.checkLimits()
	e.checkNICs(nic)
	return report.Diagnosis{Checks: e.checks}
}

func (e *examination) note(name, result, detail, fix string) {
	e.checks = append(e.checks, report.Checkup{Name: name, Interface: e.nic, Result: result, Detail: detail, Fix: fix})
}

func (e *examination) ok(name, format string, arguments ...any) {
	e.note(name, report.CheckOK, fmt.Sprintf(format, arguments...), "")
}

func (e *examination) warn(name, detail, fix string) { e.note(name, report.CheckWarning, detail, fix) }

func (e *examination) skip(name, why, fix string) { e.note(name, report.CheckUnknown, why, fix) }
