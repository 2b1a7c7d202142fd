package format

import (
	"errors"
	"regexp"
	"strings"
)

var (
	p2pRow = regexp.MustCompile(`^[^#;\d].*:\s*[\d.]{7,15}\s*-\s*[\d.]{7,15}$|^[^#;]*:[\d.]{7,15}-[\d.]{7,15}$`)
	torRow = regexp.MustCompile(`^(ExitNode [0-9A-Fa-f]{40}$|ExitAddress \S)`)

	errNoP2P = errors.New(`is not of the form "NAME:FIRST-LAST"`)
	errNoTor = errors.New("is no line of Tor's exit list")
)

// readP2P reads PeerGuardian's lists, whose names may hold any sign.
func readP2P(p *parser) error {
	for line := range p.lines.all {
		text := trim(line.text)
		if strings.HasPrefix(text, "#") {
			continue
		}
		_, six, _ := strings.Cut(text, ":")
		four := text[strings.LastIndexByte(text, ':')+1:]
		var err error
		switch {
		case strings.Contains(four, "-"):
			err = p.entry(line.number, trim(four))
		case strings.Contains(six, "-"):
			err = p.entry(line.number, trim(six))
		default:
			err = p.reject(line.number, text, errNoP2P)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readTor reads the list in which each relay has a record of several lines.
func readTor(p *parser) error {
	timed := false
	for line := range p.lines.all {
		var err error
		switch keyword, rest := cutWord(uncomment(line.text)); keyword {
		case "", "@type", "Downloaded", "ExitNode", "Published", "LastStatus":
		case "ExitAddress":
			if address, seen := cutWord(rest); timed && seen == "" && p.lines.isLast(line.number) {
				err = cutShort("its last address has no time")
			} else {
				timed, err = seen != "", p.entry(line.number, address)
			}
		default:
			err = p.reject(line.number, line.text, errNoTor)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
