package report

import "time"

// The daemon's processes.
const (
	ProcessEngine     = "engine"
	ProcessSupervisor = "supervisor"
)

// ProfileRequest asks one of the daemon's processes to describe itself.
type ProfileRequest struct {
	Process string `json:"process"`
	Kind    string `json:"kind"`
	// For is how long to watch. It is zero for the kinds that describe a moment.
	For time.Duration `json:"for"`
}
