package report

// Losses counts what the engine asked for and did not get.
type Losses struct {
	Bans  Loss `json:"bans"`
	Marks Loss `json:"marks"`
}

// Loss counts the lost requests of one kind, by reason.
type Loss struct {
	Backlog uint64 `json:"backlog"` // too many were waiting
	Rate    uint64 `json:"rate"`    // more came than the supervisor grants in a second
	Refused uint64 `json:"refused"` // the log says why, such as that the table is full
}
