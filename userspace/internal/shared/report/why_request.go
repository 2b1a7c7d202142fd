package report

// RequestQuestion is an HTTP request to ask about, and the connection that carries it.
type RequestQuestion struct {
	Flow Flow   `json:"flow"`
	URL  string `json:"url"`
	// Method is GET by default.
	Method string `json:"method"`
	// Headers are spelled "Name: value".
	Headers []string `json:"headers"`
}

// Request is what an HTTP request would meet.
type Request struct {
	Listener string `json:"listener"`
	// Client is the address that routes and limits go by, which a trusted proxy may have named.
	Client string `json:"client"`
	// Route is the last that the request is routed to, error pages aside: its name, or else its
	// matchers. It is empty if none matches.
	Route string `json:"route"`
	File  string `json:"file"`
	Line  int    `json:"line"`
	// Action is the route's key, such as "proxy". Action and Upstream are given even if a guard refuses.
	Action   string `json:"action"`
	Upstream string `json:"upstream"`
	// Target is the path and query, after the rewrites and prefix edits that the request gets to.
	Target string `json:"target"`
	// Status is 0 if there is no reply, or if another decides it.
	Status   int    `json:"status"`
	Location string `json:"location"`
	// Answer says in words what the client gets.
	Answer string         `json:"answer"`
	Limits []RequestLimit `json:"limits"`
	Steps  []RequestStep  `json:"steps"`
}

// RequestLimit is the state of one of a route's limits for one client.
type RequestLimit struct {
	Name     string `json:"name"`
	Exceeded bool   `json:"exceeded"`
	// Known is false if no running engine was asked.
	Known bool `json:"known"`
	// Exempt says that limits pass the client by.
	Exempt bool `json:"exempt"`
	// Remaining is how many requests would be admitted at once, and RetryAfter the seconds until one is.
	Remaining  int64 `json:"remaining"`
	RetryAfter int64 `json:"retry_after"`
}

// RequestStep is one thing that a request meets: a route, a guard, a rewrite or an action.
type RequestStep struct {
	Stage string `json:"stage"`
	Name  string `json:"name"`
	File  string `json:"file"`
	Line  int    `json:"line"`
	// Outcome is empty unless the step is a guard.
	Outcome string `json:"outcome"`
	Detail  string `json:"detail"`
}

// The outcomes of a guard.
const (
	OutcomePass    = "pass"
	OutcomeRefuse  = "refuse"
	OutcomeUnknown = "unknown"
)
