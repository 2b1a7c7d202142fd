package supervisor

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// handoverV1 is what daemons in the field write. Never edit it: add another text beside it.
const handoverV1 = `{"version":1,"from":"v1.0.0","binary":"/usr/bin/cutwater",` +
	`"config":{"main":"c.yaml","dir":"/etc/cutwater","files":{"c.yaml":"e30="}},` +
	`"bans":[{"prefix":"198.18.0.7/32","scope":"host","reason":"scans","origin":"manual","created":"2030-01-02T03:04:05Z","expires":null}],` +
	`"ticket_keys":["a2tra2tra2tra2tra2tra2tra2tra2tra2tra2tra2s="],"tickets_due":"2030-01-02T03:04:05Z",` +
	`"drains":[{"upstream":"app","server":"http://198.18.0.9"}],"also_stopped":"why",` +
	`"rolled_back":{"at":"2030-01-02T03:04:05Z","reason":"late"},"engines":[100,101],` +
	`"sockets":[{"network":"tcp","address":":443","descriptors":[10,11]}],` +
	`"control_socket":12,"control_lock":13,"lookup":14,"engine_link":15,"fallback":16,"failure":"broken"}`

func TestHandoverFormatIsFrozen(t *testing.T) {
	at := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	want := &handover{
		Version: 1, From: "v1.0.0", Binary: "/usr/bin/cutwater",
		Config:     &handedConfig{Main: "c.yaml", Dir: "/etc/cutwater", Files: map[string][]byte{"c.yaml": []byte("{}")}},
		Bans:       []report.Ban{{Prefix: netip.MustParsePrefix("198.18.0.7/32"), Scope: "host", Reason: "scans", Origin: "manual", Created: at}},
		TicketKeys: [][]byte{bytes.Repeat([]byte("k"), 32)}, TicketsDue: at,
		Drains: []handedDrain{{"app", "http://198.18.0.9"}}, AlsoStopped: "why",
		RolledBack: &handedRollback{at, "late"}, Engines: []int{100, 101},
		Sockets:       []handedSockets{{"tcp", ":443", []descriptor{10, 11}}},
		ControlSocket: 12, ControlLock: 13, Lookup: 14, EngineLink: 15, Fallback: 16, Failure: "broken",
	}
	for _, text := range []string{handoverV1, `{"added_later":[1],` + handoverV1[1:]} {
		if got, err := readHandover(strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v, %v", got, err)
		}
	}
	if written, err := json.Marshal(want); err != nil || string(written) != handoverV1 {
		t.Errorf("wrote %s, %v", written, err)
	}
	const words = "CUTWATER_HANDOVER CUTWATER_REHEARSAL cutwater rehearsal 1 begun\ncutwater rehearsal 1 passed\n"
	if got := handoverVariable + " " + rehearsalVariable + " " + rehearsalBegun + rehearsalPassed; got != words {
		t.Errorf("the binaries now say %q", got)
	}
}

func TestHandedNamesKeepTheirFormat(t *testing.T) {
	got, err := readHandover(strings.NewReader(`{"version":1,"names":[{"host":"app.test","addresses":["198.18.0.9"],"overdue":5000000000}]}`))
	want := []handedName{{"app.test", []netip.Addr{netip.MustParseAddr("198.18.0.9")}, 5 * time.Second}}
	if err != nil || !reflect.DeepEqual(got.Names, want) {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestUnusableHandoverIsRefused(t *testing.T) {
	for text, says := range map[string]string{
		`{"version":2,"sockets":"otherwise"}`:  "format version 2",
		`{}`:                                   "no format version",
		`{"version":1,"ticket_keys":["e30="]}`: "ticket key",
		handoverV1[:100]:                       "EOF",
	} {
		if _, err := readHandover(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gave %v, want %q", text, err, says)
		}
	}
}
