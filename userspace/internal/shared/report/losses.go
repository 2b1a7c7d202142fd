package report

// Losses counts what the engine asked for and did not get.
type Losses struct {
	Bans  Loss `json:"bans" counter:"bans_lost_total" help:"Automatic bans that were earned and not made."`
	Marks Loss `json:"marks" counter:"marks_lost_total" help:"Marks on sources with too many connections that were not set or lifted."`
}

// LossCounters count the lost requests of one kind, by reason.
type LossCounters[N any] struct {
	Backlog N `json:"backlog" label:"reason=backlog"` // too many were waiting
	Rate    N `json:"rate" label:"reason=rate"`       // more came than the supervisor grants in a second
	Refused N `json:"refused" label:"reason=refused"` // the log says why, such as that the table is full
}

// Loss is a reading of LossCounters.
type Loss = LossCounters[uint64]
