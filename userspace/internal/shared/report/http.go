package report

// HTTPCounters count the engine's requests.
type HTTPCounters[N any] struct {
	Requests N `json:"requests" counter:"http_requests_total" help:"HTTP requests that reached the router."`
	// Responses counts replies by class, "1xx" to "5xx".
	Responses map[string]uint64 `json:"responses" counter:"http_responses_total" label:"class" help:"Final HTTP replies."`
	// Limited counts the requests over a route's limit.
	Limited N `json:"limited" counter:"http_rejected_total" label:"reason=limited" help:"HTTP requests that were turned away."`
	// Denied counts those from a banned client behind a trusted proxy.
	Denied N `json:"denied" counter:"http_rejected_total" label:"reason=denied"`
	// Refused counts those that were malformed or too large.
	Refused        N `json:"refused" counter:"http_rejected_total" label:"reason=refused"`
	UpstreamErrors N `json:"upstream_errors" counter:"upstream_errors_total" help:"Failed attempts on any upstream's server."`
	LogLinesLost   N `json:"log_lines_lost" counter:"access_log_lines_lost_total" help:"Lines that the access log could not take."`
}

// HTTPStats is a reading of HTTPCounters.
type HTTPStats = HTTPCounters[uint64]
