// Package report holds the questions that operators ask and the answers they
// get, as plain data. The JSON names are fixed, since scripts read them, and
// whoever fills in a list makes it empty rather than nil.
package report

import "time"

// Status says what runs, and in which mode.
type Status struct {
	Version string `json:"version"`
	PID     int    `json:"pid"`
	// Ready means that every listener accepts and every interface is attached.
	Ready        bool          `json:"ready"`
	Engine       Engine        `json:"engine"`
	Interfaces   []Interface   `json:"interfaces"`
	Listeners    []Listener    `json:"listeners"`
	Balancers    []Balancer    `json:"balancers"`
	Certificates []Certificate `json:"certificates"`
	Warnings     []Warning     `json:"warnings"`
	// ConfirmBy is when a change is rolled back unless it is confirmed, or nil.
	ConfirmBy *time.Time `json:"confirm_by"`
	// RolledBack is when the last confirmed configuration took the file's place, or nil if the file is in force.
	RolledBack *time.Time `json:"rolled_back"`
}

// Engine describes the process that serves connections.
type Engine struct {
	PID     int    `json:"pid"`
	Driver  string `json:"driver"`
	Workers int    `json:"workers"`
	// Steering is ByLoad, or else ByHash with a reason.
	Steering       string `json:"steering"`
	SteeringReason string `json:"steering_reason,omitempty"`
}

// How the kernel chooses a new connection's worker.
const (
	ByLoad = "load"
	ByHash = "hash"
)

// Interface is a NIC that the XDP program filters, or should.
type Interface struct {
	Name string `json:"name"`
	// Mode is "native", "generic" or Absent.
	Mode string `json:"mode"`
	// Fallback is the kernel's reason for refusing native mode, if it did.
	Fallback string `json:"fallback,omitempty"`
	// RenamedFrom is the name under which the NIC was attached, if it has another by now.
	RenamedFrom string `json:"renamed_from,omitempty"`
	// Waiting says why a configured NIC could not be attached so far. Its Mode is then Absent.
	Waiting string `json:"waiting,omitempty"`
}

// Absent is the mode of a NIC that has gone or could not be attached, until it is.
const Absent = "absent"

// Listener is one address of a listener.
type Listener struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// Also marks a prefix and ports that the kernel steers to the listener.
	Also bool `json:"also,omitempty"`
	// Waiting says why the address does not accept yet. It is tried again.
	Waiting string `json:"waiting,omitempty"`
}

// Warning is something that works less well than it should.
type Warning struct {
	// Code is for scripts, in lower case with underscores.
	Code    string `json:"code"`
	Message string `json:"message"`
}

// ReloadResult is the answer to a reload that was applied.
type ReloadResult struct {
	Warnings []Warning `json:"warnings"`
	// ConfirmBy is as in Status.
	ConfirmBy *time.Time `json:"confirm_by"`
}
