package loader

// Hit counts the packets that a list, rule or limit decided, or would have
// dropped if it were not observing. It survives Apply by kind and name.
type Hit struct {
	Kind    string // "list", "rule" or "limit"
	Name    string
	Packets uint64
}
