package grammar

// A Name is a field name that protocols act on.
type Name uint8

// The names, with Other for all the rest.
const (
	Other Name = iota
	Date
	Expect
	Host
	ContentLength
	Connection
	KeepAlive
	ProxyConnection
	TE
	TransferEncoding
	Upgrade
)

var spellings = [...]string{
	Date: "date", Expect: "expect", Host: "host", ContentLength: "content-length",
	Connection: "connection", KeepAlive: "keep-alive", ProxyConnection: "proxy-connection",
	TE: "te", TransferEncoding: "transfer-encoding", Upgrade: "upgrade",
}

// byLength leaves most names with nothing to be compared to.
var byLength = func() (table [len("transfer-encoding") + 1][]Name) {
	for name := Date; name <= Upgrade; name++ {
		length := len(spellings[name])
		table[length] = append(table[length], name)
	}
	return table
}()

// Lookup recognises a field name in any case.
func Lookup(text []byte) Name {
	if len(text) < len(byLength) {
		for _, name := range byLength[len(text)] {
			if Is(text, spellings[name]) {
				return name
			}
		}
	}
	return Other
}

// EndToEnd reports whether the field belongs in a message's Header. The others frame the message or
// concern one connection, and only a protocol writes them.
func (n Name) EndToEnd() bool { return n <= Date }
