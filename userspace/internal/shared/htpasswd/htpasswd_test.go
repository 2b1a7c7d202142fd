package htpasswd

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var hash = "$2y$05$" + strings.Repeat("a", 53)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := map[string][]byte{}
		var text string
		for _, user := range rapid.SliceOfDistinct(rapid.StringMatching(`[a-zé@.]{1,8}`), rapid.ID).Draw(t, "users") {
			want[user] = []byte(rapid.StringMatching(`\$2[aby]\$1[0-2]\$[./A-Za-z0-9]{53}`).Draw(t, "hash"))
			text += rapid.SampledFrom([]string{"", "\uFEFF", "\n", "# a: b\r\n", "  "}).Draw(t, "before") + user + ":" + string(want[user]) +
				rapid.SampledFrom([]string{"\n", "\r\n", " \t\n", ":a comment\n"}).Draw(t, "after")
		}
		if got, err := Parse([]byte(strings.TrimSuffix(text, "\n"))); err != nil || !maps.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestABadLineIsNamedAndItsPasswordIsNot(t *testing.T) {
	for line, want := range map[string]string{
		"bob:secret":                  "htpasswd -B",
		"bob:$apr1$secret$digest":     "htpasswd -B",
		"bob:" + hash[:59]:            "not a whole bcrypt hash",
		"bob:$2y$03$" + hash[7:]:      "not a whole bcrypt hash",
		"secret":                      "expected USER:HASH",
		":" + hash:                    "expected USER:HASH",
		"ann:" + hash:                 "listed twice",
		"b\x00o\x00b\x00:\x00":        "UTF-8",
		"jos\xe9:" + hash:             "UTF-8",
		"bob:" + hash + "\rc:" + hash: "one user on each line",
	} {
		_, err := Parse([]byte("ann:" + hash + "\n" + line))
		if err == nil || !strings.HasPrefix(err.Error(), "line 2: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("\uFEFF# a\r\nann:" + hash + ":b\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		users, _ := Parse(content)
		for user, hash := range users {
			if user == "" || len(hash) != 60 || !bytes.Contains(content, append([]byte(user+":"), hash...)) {
				t.Fatalf("%q gave %q with %q", content, user, hash)
			}
		}
	})
}
