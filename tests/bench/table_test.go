package main

import (
	"bufio"
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2/hpack"
)

func TestRowIsJudgedRoundByRoundAgainstTheBestPeer(t *testing.T) {
	figures := []series{{"Cutwater", []float64{8, 16, 9}}, {"slow", []float64{5, 40, 40}}, {"fast", []float64{10, 20, 18}}}
	for _, test := range []struct {
		target row
		met    string
	}{{row{ratioAtMost: 0.8}, "yes"}, {row{ratioAtMost: 0.7}, "no"}, {row{atMost: 9}, "yes"}, {row{atMost: 8}, "no"}, {row{untargeted: true}, ""}} {
		ours, _, ratio, met := result{row: test.target, series: figures}.cells()
		if ours != "9.00 (8.50–12.50)" || ratio != "0.800 (0.650–0.800)" || met != test.met {
			t.Errorf("%s: got %s, ratio %s, met %s", test.target.target(), ours, ratio, met)
		}
	}
}

func TestNoisyRowIsJudgedByTheMediansConfidenceInterval(t *testing.T) {
	own, peer := series{name: "Cutwater"}, series{"peer", slices.Repeat([]float64{100}, 100)}
	for i := range 100 {
		own.figures = append(own.figures, float64(51+i))
	}
	for target, want := range map[float64]string{1.11: "yes", 1.09: "tie", 0.92: "tie", 0.90: "no"} {
		_, _, ratio, met := result{row: row{ratioAtMost: target, noisy: true}, series: []series{own, peer}}.cells()
		if !strings.HasSuffix(ratio, "(95%: 0.91–1.10)") || met != want {
			t.Errorf("a target of %v: got ratio %s, met %s", target, ratio, met)
		}
	}
}

func TestOnlyAWhole200WithTheRightBodyCounts(t *testing.T) {
	for reply, counts := range map[string]bool{
		"HTTP/1.1 200 OK\r\nA: b\r\n\r\nbody":  true,
		"HTTP/1.1 502 Bad Gateway\r\n\r\nbody": false,
		"HTTP/1.1 200 OK\r\n\r\nelse":          false,
		"HTTP/1.1 200 OK\r\n\r\nbod":           false,
	} {
		if err := checkReply(bufio.NewReader(strings.NewReader(reply)), "body"); (err == nil) != counts {
			t.Errorf("%q: %v", reply, err)
		}
	}
}

func TestPeerThatDoesLessWorkIsNotCounted(t *testing.T) {
	peers := []series{{"light (17 KiB" + notCounted, []float64{1}}, {"equal (13 KiB)", []float64{4}}}
	if ratios := ratiosToBest([]float64{2}, peers); !slices.Equal(ratios, []float64{0.5}) {
		t.Errorf("got %v, want 0.5", ratios)
	}
}

func TestOnlyTheBestBuildOfEachPeerGoesOn(t *testing.T) {
	var entrants []*entrant
	for _, s := range []series{
		{"Cutwater", []float64{9, 9, 9}},
		{"nginx 1.22 (level 4)", []float64{5, 10, 20}}, {"nginx 1.26 (level 3)", []float64{4, 11, 19}}, {"nginx 1.31 (level 4)", []float64{6, 10, 21}},
		{"nginx 1.22 with a cache", []float64{30, 30, 30}}, {"HAProxy 2.6", []float64{1, 1, 1}},
	} {
		entrants = append(entrants, &entrant{series: s})
	}
	var names []string
	for _, e := range bestBuilds(t, entrants) {
		names = append(names, e.name)
	}
	if want := []string{"Cutwater", "nginx 1.26 (level 3)", "nginx 1.22 with a cache", "HAProxy 2.6"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
}

func TestOnlyAWholeCallWithItsTrailerCounts(t *testing.T) {
	for _, test := range []struct {
		status, body, code string
		counts             bool
	}{{"200", "body", "0", true}, {"502", "body", "0", false}, {"200", "else", "0", false}, {"200", "bod", "0", false}, {"200", "body!", "0", false}, {"200", "body", "14", false}} {
		c := http2Client{open: map[uint32]*call{1: {reply: []byte("body"), trailer: hpack.HeaderField{Name: "grpc-status", Value: "0"}}}}
		err := errors.Join(
			c.advance(1, []hpack.HeaderField{{Name: ":status", Value: test.status}}, nil, false),
			c.advance(1, nil, []byte(test.body), false),
			c.advance(1, []hpack.HeaderField{{Name: "grpc-status", Value: test.code}}, nil, true))
		if (err == nil) != test.counts {
			t.Errorf("%+v: %v", test, err)
		}
	}
}
