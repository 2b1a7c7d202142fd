package report

import "time"

// Feeds lists the feeds in the order of the configuration.
type Feeds struct {
	Feeds []Feed `json:"feeds"`
}

// Feed describes the list in force for one feed, and the last attempt to renew it.
type Feed struct {
	Name string `json:"name"`
	// Source is a path, or a URL without its credentials and query.
	Source  string `json:"source"`
	Action  string `json:"action"`
	Observe bool   `json:"observe"`
	Format  string `json:"format"`
	// Entries counts the list's prefixes, and Prefixes those left by the carve-outs.
	Entries   int        `json:"entries"`
	Prefixes  int        `json:"prefixes"`
	CarveOuts []CarveOut `json:"carve_outs"`
	// BadRows counts the rows that were skipped. Problems names the first of them.
	BadRows  int      `json:"bad_rows"`
	Problems []BadRow `json:"problems"`
	// Updated is when the list was written or first downloaded, or nil if there is none.
	Updated *time.Time `json:"updated"`
	// Checked is when the source was last tried, or nil if that is not known.
	Checked *time.Time `json:"checked"`
	Hits    uint64     `json:"hits"`
	// Error says why the last attempt left the list as it was. It is empty if all is well.
	Error string `json:"error"`
}

// CarveOut is a range that a block feed lists, wholly or in part, and does not block.
type CarveOut struct {
	Prefix string `json:"prefix"`
	Reason string `json:"reason"`
}

// BadRow is a row of a feed that was skipped.
type BadRow struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// RefreshRequest asks for a feed, or with no name for every feed, to be read now.
type RefreshRequest struct {
	Name string `json:"name"`
	// Force accepts a download that is empty or has shrunk to under half, and disregards Retry-After.
	Force bool `json:"force"`
}
