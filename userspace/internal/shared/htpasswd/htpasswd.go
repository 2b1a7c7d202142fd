// Package htpasswd reads files of user names and bcrypt hashes.
package htpasswd

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// bcryptPattern is a version, a cost that bcrypt allows, and the salt and the digest.
var bcryptPattern = regexp.MustCompile(`^\$2[aby]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{53}$`)

// Parse returns each user's hash. It skips blank lines, "#" comments and a
// comment after a second colon. An error names the first bad line, and repeats
// nothing that could be a password.
func Parse(content []byte) (map[string][]byte, error) {
	users := map[string][]byte{}
	number := 0
	for line := range strings.Lines(string(content)) {
		number++
		// Files that were joined with cat have a byte-order mark on later lines too.
		line = strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		user, hash, err := parseLine(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		if _, found := users[user]; found {
			return nil, fmt.Errorf("line %d: the user %.64q is listed twice; remove one of the lines", number, user)
		}
		users[user] = []byte(hash)
	}
	return users, nil
}

func parseLine(line string) (user, hash string, err error) {
	user, rest, found := strings.Cut(line, ":")
	hash, _, _ = strings.Cut(rest, ":")
	switch {
	case !utf8.ValidString(user) || strings.ContainsFunc(line, isControl):
		return "", "", errors.New("this is not plain UTF-8 text; save the file as UTF-8, with one user on each line")
	case !found || user == "":
		return "", "", errors.New("expected USER:HASH; add users with `htpasswd -B FILE USER`")
	case !bcryptPattern.MatchString(hash):
		return "", "", fmt.Errorf("the password of %.64q is not a whole bcrypt hash, the only kind accepted; set it again with `htpasswd -B FILE USER`", user)
	}
	return user, hash, nil
}

func isControl(r rune) bool { return unicode.IsControl(r) && r != '\t' }
