package report

// UpgradeResult is the answer to an upgrade that succeeded.
type UpgradeResult struct {
	// From and To are the versions before and after.
	From     string    `json:"from"`
	To       string    `json:"to"`
	Warnings []Warning `json:"warnings"`
}
