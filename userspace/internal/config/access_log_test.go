package config

import (
	"strings"
	"testing"
)

func TestBadLogTemplatesAreRefused(t *testing.T) {
	with := func(template string) string { return "access_log: {path: /log, template: '" + template + "'}" }
	mustParse(t, with(strings.Repeat("a", maxLogTemplate)))
	expectRefusals(t, [][]string{
		{with(strings.Repeat("a", maxLogTemplate+1)), "1: the limit is 4096"},
		{with(" "), "1: is empty"},
		{with("{stauts}"), `1: did you mean "{status}"`},
		{with(`{"status":{status}}`), `1: write "{{" for a brace`},
		{`access_log: {path: /log, template: "a\nb"}`, "1: line break"},
	})
}
