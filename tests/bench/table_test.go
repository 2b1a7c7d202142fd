package main

import (
	"bufio"
	"strings"
	"testing"
)

func TestRowIsJudgedRoundByRoundAgainstTheBestPeer(t *testing.T) {
	figures := []series{{"Cutwater", []float64{8, 16, 9}}, {"slow", []float64{5, 40, 40}}, {"fast", []float64{10, 20, 18}}}
	for _, test := range []struct {
		target row
		met    string
	}{{row{ratioAtMost: 0.8}, "yes"}, {row{ratioAtMost: 0.7}, "no"}, {row{atMost: 9}, "yes"}, {row{atMost: 8}, "no"}, {row{untargeted: true}, ""},
		{row{ratioAtMost: 0.7, withinSpread: true}, "yes"}, {row{ratioAtMost: 0.6, withinSpread: true}, "no"}} {
		ours, _, ratio, met := result{row: test.target, series: figures}.cells()
		if ours != "9.00 (8.50–12.50)" || ratio != "0.800 (0.650–0.800)" || met != test.met {
			t.Errorf("%s: got %s, ratio %s, met %s", test.target.target(), ours, ratio, met)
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
