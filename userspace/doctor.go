package userspace

import (
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/tools/doctor"
)

// Diagnosis is what Doctor found.
type Diagnosis = report.Diagnosis

// Doctor checks the host, and nic or, if that is empty, the NICs that have a default
// route. It changes nothing, and needs neither a daemon nor privileges.
func (a Appliance) Doctor(nic string) Diagnosis { return doctor.Examine(nic, a.PinDir) }
