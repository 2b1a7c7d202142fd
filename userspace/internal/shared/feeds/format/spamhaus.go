package format

import (
	"encoding/json"
	"errors"
	"fmt"
)

var (
	errNoRecord = errors.New("is not a JSON object with a prefix")
	errASNs     = errors.New("this is Spamhaus's list of autonomous systems (ASNs), which has no addresses; use drop_v4.json or drop_v6.json")
)

// readSpamhaus reads one object a line, the last of which counts the others.
func readSpamhaus(p *parser) error {
	promised, ended := 0, false
	for line := range p.lines.all {
		if uncomment(line.text) == "" {
			continue
		}
		var record struct {
			CIDR, Type string
			ASN        json.RawMessage
			Records    int
		}
		err := json.Unmarshal([]byte(line.text), &record)
		switch ended = err == nil && record.Type == "metadata"; {
		case ended:
			promised += record.Records // the IPv4 and IPv6 lists may be joined
		case record.CIDR != "":
			err = p.entry(line.number, record.CIDR)
		case record.ASN != nil:
			err = errASNs
		default:
			err = p.reject(line.number, line.text, errNoRecord)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case !ended:
		return cutShort("its last line is not Spamhaus's metadata")
	case promised != p.list.Rows:
		return cutShort(fmt.Sprintf("its metadata counts %d records, and it has %d", promised, p.list.Rows))
	}
	return nil
}
