package report

// Diagnosis is what doctor found on this host.
type Diagnosis struct {
	Checks []Checkup `json:"checks"`
}

// Checkup is one thing that doctor looked at.
type Checkup struct {
	// Name is for scripts. A sysctl's is its own.
	Name string `json:"name"`
	// Interface is empty unless the check is of a NIC.
	Interface string `json:"interface"`
	Result    string `json:"result"`
	Detail    string `json:"detail"`
	// Fix is empty if the result is CheckOK.
	Fix string `json:"fix"`
}

// The results of a Checkup.
const (
	CheckOK      = "ok"
	CheckWarning = "warning" // Cutwater works, but less well or without some feature
	CheckFailed  = "failed"  // Cutwater would not work
	CheckUnknown = "unchecked"
)

// Failures counts the checks that failed.
func (d Diagnosis) Failures() (count int) {
	for _, check := range d.Checks {
		if check.Result == CheckFailed {
			count++
		}
	}
	return count
}
