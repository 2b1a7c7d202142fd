package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cutwater/cutwater/userspace"
)

const (
	maxBanFileBytes = 256 << 20
	maxBanFileBans  = 1_000_000
	maxMistakes     = 20 // a file with more is the wrong file
)

// A banList yields bans, and then perhaps an error. It may be ranged over again.
type banList = iter.Seq2[userspace.Ban, error]

// readBanFile reads the bans in a file, or in stdin if the name is "-".
func readBanFile(name string, stdin io.Reader) (banList, error) {
	if name == "-" {
		return parseBanFile("standard input", stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return parseBanFile(name, file)
}

// parseBanFile reads an address or a CIDR on each line, or the output of bans --json. The text is
// parsed only as far as the bans are asked for. One mistake refuses the whole file: the list then ends
// in an error.
func parseBanFile(name string, input io.Reader) (banList, error) {
	var content strings.Builder
	if file, ok := input.(*os.File); ok {
		if info, err := file.Stat(); err == nil {
			content.Grow(int(min(info.Size(), maxBanFileBytes+1)))
		}
	}
	_, err := io.Copy(&content, io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxBanFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	if content.Len() > maxBanFileBytes {
		return nil, usageError{fmt.Errorf("%s is over %d MiB; split it", name, maxBanFileBytes>>20)}
	}
	text := strings.ReplaceAll(strings.ReplaceAll(content.String(), "\r\n", "\n"), "\r", "\n")
	return func(yield func(userspace.Ban, error) bool) {
		file := banFile{name: name, text: text, yield: yield}
		if strings.HasPrefix(strings.TrimSpace(text), "{") {
			file.readJSON()
		} else {
			file.readLines()
		}
		if len(file.mistakes) > 0 {
			yield(userspace.Ban{}, usageError{fmt.Errorf("nothing was banned; correct these lines and try again:\n%w", errors.Join(file.mistakes...))})
		}
	}, nil
}

// banFile is one pass over a file. Places in it are byte offsets into text.
type banFile struct {
	name, text string
	yield      func(userspace.Ban, error) bool // gets the bans before the first mistake
	bans       int
	mistakes   []error
}

// add passes on a ban or records what is wrong with it, and reports whether to read on.
func (f *banFile) add(offset int, ban userspace.Ban, err error) bool {
	switch {
	case f.bans == maxBanFileBans:
		f.fail(offset, fmt.Errorf("more than %d bans; split the file", maxBanFileBans))
		return false
	case err != nil:
		f.fail(offset, err)
		return len(f.mistakes) < maxMistakes
	}
	f.bans++
	return len(f.mistakes) > 0 || f.yield(ban, nil)
}

func (f *banFile) fail(offset int, err error) {
	line := 1 + strings.Count(f.text[:offset], "\n")
	f.mistakes = append(f.mistakes, fmt.Errorf("%s:%d: %w", f.name, line, err))
}

func (f *banFile) readLines() {
	offset := 0
	for line := range strings.Lines(f.text) {
		entry := line
		if comment := strings.IndexAny(entry, "#;"); comment >= 0 {
			entry = entry[:comment]
		}
		if entry = strings.TrimSpace(entry); entry != "" {
			prefix, err := userspace.ParsePrefix(entry)
			if !f.add(offset, userspace.Ban{Prefix: prefix}, err) {
				return
			}
		}
		offset += len(line)
	}
}

// readJSON walks the list by tokens, so that each ban's line is known.
func (f *banFile) readJSON() {
	decoder := json.NewDecoder(strings.NewReader(f.text))
	expect := func(tokens ...json.Token) bool {
		for _, expected := range tokens {
			if token, _ := decoder.Token(); token != expected {
				f.fail(int(decoder.InputOffset()), errors.New(`expected one whole {"bans": [...]}, as bans --json prints it`))
				return false
			}
		}
		return true
	}
	if !expect(json.Delim('{'), "bans", json.Delim('[')) {
		return
	}
	for decoder.More() {
		start := len(f.text) - len(strings.TrimLeft(f.text[decoder.InputOffset():], ", \t\n"))
		var entry json.RawMessage
		if err := decoder.Decode(&entry); err != nil {
			f.fail(start, err)
			return
		}
		if ban, err := parseJSONBan(entry); !f.add(start, ban, err) {
			return
		}
	}
	if expect(json.Delim(']'), json.Delim('}')) {
		if rest := strings.TrimLeft(f.text[decoder.InputOffset():], " \t\n"); rest != "" {
			f.fail(len(f.text)-len(rest), errors.New("text follows the list of bans"))
		}
	}
}

func parseJSONBan(entry []byte) (userspace.Ban, error) {
	var fields struct {
		userspace.Ban
		Prefix string `json:"prefix"` // an address will do, as on the command line
	}
	err := json.Unmarshal(entry, &fields)
	if err == nil {
		fields.Ban.Prefix, err = userspace.ParsePrefix(fields.Prefix)
	}
	if err == nil {
		err = userspace.CheckBan(fields.Ban)
	}
	return fields.Ban, err
}
