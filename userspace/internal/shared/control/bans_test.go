package control

import (
	"encoding/json"
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// wholeRequest is a request for bans as plain JSON has it.
type wholeRequest struct {
	Bans      []report.Ban `json:"bans"`
	Force     bool         `json:"force"`
	Protected []netip.Addr `json:"protected"`
}

func whole(request report.BanRequest) (wholeRequest, error) {
	all := wholeRequest{Force: request.Force, Protected: request.Protected}
	for ban, err := range request.Bans {
		if err != nil {
			return wholeRequest{}, err
		}
		all.Bans = append(all.Bans, ban)
	}
	return all, nil
}

func readWhole(text string) (wholeRequest, error) {
	request, err := (&listReader{Decoder: json.NewDecoder(strings.NewReader(text))}).request()
	if err != nil {
		return wholeRequest{}, err
	}
	return whole(request)
}

func TestBanRequestIsPlainJSONInAnyOrderAndNeverReadInPart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := wholeRequest{Force: rapid.Bool().Draw(t, "force"), Protected: []netip.Addr{netip.MustParseAddr("198.18.0.2")}}
		for _, reason := range rapid.SliceOfN(rapid.StringN(0, 8, -1), 1, 3).Draw(t, "reasons") {
			want.Bans = append(want.Bans, report.Ban{Prefix: netip.MustParsePrefix("2001:db8::/64"), Reason: reason})
		}
		var streamed strings.Builder
		var plain wholeRequest
		err := writeBanRequest(&streamed, report.BanRequest{Bans: report.EachBan(want.Bans...), Force: want.Force, Protected: want.Protected})
		if err := errors.Join(err, json.Unmarshal([]byte(streamed.String()), &plain)); err != nil || !reflect.DeepEqual(plain, want) {
			t.Fatalf("%s reads as %+v, %v", &streamed, plain, err)
		}
		bansFirst, _ := json.Marshal(want)
		for _, text := range []string{streamed.String(), string(bansFirst)} {
			if got, err := readWhole(text); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s reads as %+v, %v", text, got, err)
			}
			for _, cut := range []int{rapid.IntRange(0, len(text)-1).Draw(t, "cut"), len(text) - 1, len(text) - 2} {
				if got, err := readWhole(text[:cut]); err == nil {
					t.Fatalf("%s reads as %+v", text[:cut], got)
				}
			}
		}
	})
}

func FuzzBanRequest(f *testing.F) {
	f.Add(`{"force":true,"protected":null,"bans":[{"prefix":"198.18.0.1/32"}]}`)
	f.Add(`{"bans":[{}],"other":[1],"force":false}`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := readWhole(text); err == nil && json.NewDecoder(strings.NewReader(text)).Decode(new(json.RawMessage)) != nil {
			t.Error("it is no JSON, and was read")
		}
	})
}

// choosy refuses a request at its first ban.
type choosy struct{ Daemon }

func (choosy) Ban(report.BanRequest) (report.BanResult, error) {
	return report.BanResult{}, errors.New("no room")
}

func TestARefusalReachesACallerThatIsStillSending(t *testing.T) {
	endless := func(yield func(report.Ban, error) bool) {
		for more := true; more; {
			more = yield(report.Ban{}, nil)
		}
	}
	if _, err := serve(t, t.TempDir(), choosy{}).Ban(report.BanRequest{Bans: endless}); err == nil || err.Error() != "no room" {
		t.Errorf("got %v", err)
	}
}

func TestAMistakeAmongTheBansIsReturnedAndNoneIsMade(t *testing.T) {
	mistake := errors.New("line 5001 is wrong")
	list := func(yield func(report.Ban, error) bool) {
		for range 5000 {
			if !yield(report.Ban{}, nil) {
				return
			}
		}
		yield(report.Ban{}, mistake)
	}
	daemon := fake{requests: make(chan any, 1)}
	t.Cleanup(func() { // once the server has closed
		if len(daemon.requests) > 0 {
			t.Error("the daemon took half a request")
		}
	})
	if _, err := serve(t, t.TempDir(), daemon).Ban(report.BanRequest{Bans: list}); !errors.Is(err, mistake) {
		t.Errorf("got %v", err)
	}
}

// listing answers with its bans, or its error.
type listing struct {
	Daemon
	bans report.Bans
	err  error
}

func (l listing) Bans() (report.Bans, error) { return l.bans, l.err }

func TestAListOfBansCrossesWholeOrNotAtAll(t *testing.T) {
	two := []report.Ban{{Prefix: netip.MustParsePrefix("2001:db8::/64"), Reason: "a\nb"}, {Origin: "tool"}}
	for _, want := range []listing{{bans: report.Bans{Bans: two}}, {bans: report.Bans{Bans: two[:0]}}, {err: errors.New("no journal")}} {
		if got, err := serve(t, t.TempDir(), want).Bans(); !reflect.DeepEqual(got, want.bans) || !reflect.DeepEqual(err, want.err) {
			t.Errorf("got %v, %v; want %+v", got, err, want)
		}
	}
	const text = `{"reply":{"bans":[{},{}]}`
	for cut := range len(text) {
		if got, err := (&listReader{Decoder: json.NewDecoder(strings.NewReader(text[:cut]))}).answer(); err == nil {
			t.Errorf("%s reads as %v", text[:cut], got)
		}
	}
}
