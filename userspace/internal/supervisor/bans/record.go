package bans

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// The journal is a header line and then one line for each record. A line can
// be checked on its own, so damage never spreads. docs/guide/bans.md has the format.
//
// Version 2 adds fields to the records that need them. A journal has the lowest version that holds its
// records, so that an older release can still take over, as it does when an upgrade fails.
const (
	headerPrefix  = "cutwater-bans "
	latestVersion = 2

	// maxLine is more than a record needs, even with every byte of its strings escaped.
	maxLine = 4 << 10

	markMore = "+" // the transaction goes on
	markLast = "." // the transaction ends here

	kindAutomatic = "automatic"
	kindManual    = "manual"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A record sets a ban, or lifts the one with its prefix and origin. Its node is the one that made the change.
type record struct {
	prefix netip.Prefix
	*held
	lift   bool
	repeat bool // an earlier record of its Batch has its prefix and origin
}

func (r record) ban() report.Ban {
	ban := report.Ban{
		Prefix: r.prefix, Scope: r.scope, Origin: r.origin, Reason: r.reason, Created: r.created,
		Automatic: r.automatic, Node: r.node,
	}
	if r.expires.Before(banset.Forever) {
		ban.Expires = new(r.expires)
	}
	return ban
}

// liftedBy returns the record by which a node lifts the ban.
func (r record) liftedBy(node string) record {
	if node != r.node {
		changed := *r.terms
		changed.node = node
		r.held = &held{terms: &changed, created: r.created, expires: r.expires}
	}
	r.lift = true
	return r
}

// version returns the lowest version of the journal that holds the record.
func (r record) version() int {
	if r.node == ThisNode && (r.lift || r.automatic == r.impliesAutomatic()) {
		return 1
	}
	return 2
}

func versionFor(records []record) int {
	version := 1
	for _, r := range records {
		version = max(version, r.version())
	}
	return version
}

func header(version int) []byte {
	return fmt.Appendf(nil, "%s%d\n", headerPrefix, version)
}

// appendLine appends the record's line to text.
func (r record) appendLine(text []byte, mark string) []byte {
	start := len(text)
	text = append(text, mark...)
	if r.lift {
		text = append(text, "\tlift\t"...)
	} else {
		text = append(text, "\tban\t"...)
	}
	text = r.prefix.AppendTo(text)
	text = strconv.AppendQuote(append(text, '\t'), r.origin)
	if !r.lift {
		text = append(append(text, '\t'), r.scope...)
		text = r.created.AppendFormat(append(text, '\t'), time.RFC3339Nano)
		text = r.expires.AppendFormat(append(text, '\t'), time.RFC3339Nano)
		text = strconv.AppendQuote(append(text, '\t'), r.reason)
	}
	if r.version() > 1 {
		text = strconv.AppendQuote(append(text, '\t'), r.node)
		switch {
		case r.lift:
		case r.automatic:
			text = append(text, "\t"+kindAutomatic...)
		default:
			text = append(text, "\t"+kindManual...)
		}
	}
	var sum [4]byte
	binary.BigEndian.PutUint32(sum[:], crc32.Checksum(text[start:], castagnoli))
	return append(hex.AppendEncode(append(text, '\t'), sum[:]), '\n')
}

// parseLine reads a line without its newline.
func (p *packer) parseLine(line []byte) (r record, mark string, ok bool) {
	end := bytes.LastIndexByte(line, '\t')
	if end < 0 {
		return r, "", false
	}
	sum, err := strconv.ParseUint(string(line[end+1:]), 16, 32)
	if err != nil || uint32(sum) != crc32.Checksum(line[:end], castagnoli) {
		return r, "", false
	}
	fields := strings.Split(string(line[:end]), "\t")
	ban, lift, ok := parseFields(fields)
	if !ok {
		return r, "", false
	}
	if ban, err = Normalize(ban, banset.Forever); err != nil {
		return r, "", false
	}
	r = p.pack(ban)
	r.lift = lift
	return r, fields[0], true
}

// parseFields reads the fields of a record of either version.
func parseFields(fields []string) (ban report.Ban, lift, ok bool) {
	var errs [6]error
	switch count := len(fields); {
	case count == 4 && fields[1] == "lift":
		lift = true
	case count == 5 && fields[1] == "lift":
		lift = true
		ban.Node, errs[0] = strconv.Unquote(fields[4])
	case count == 8 && fields[1] == "ban":
	case count == 10 && fields[1] == "ban" && (fields[9] == kindAutomatic || fields[9] == kindManual):
		ban.Node, errs[0] = strconv.Unquote(fields[8])
		ban.Automatic = fields[9] == kindAutomatic
	default:
		return ban, false, false
	}
	ban.Prefix, errs[1] = netip.ParsePrefix(fields[2])
	ban.Origin, errs[2] = strconv.Unquote(fields[3])
	if !lift {
		var expires time.Time
		ban.Scope = report.Scope(fields[4])
		ban.Created, errs[3] = time.Parse(time.RFC3339, fields[5])
		expires, errs[4] = time.Parse(time.RFC3339, fields[6])
		ban.Reason, errs[5] = strconv.Unquote(fields[7])
		ban.Expires = &expires
	}
	return ban, lift, errs == [6]error{}
}

// replayed says what a journal's text held.
type replayed struct {
	version int // 0 if the header is damaged
	size    int // of the text up to the end of the last whole transaction
	records int
	damaged int // lines that could not be read
}

// replay passes on the readable records of every transaction that was
// finished. What follows the last one is a write that a crash cut short.
func replay(text io.Reader, apply func(record)) (replayed, error) {
	var (
		result      replayed
		offset      int
		packer      packer
		transaction []record
	)
	for lines := bufio.NewReaderSize(text, maxLine); ; {
		first := offset == 0
		line, err := lines.ReadSlice('\n')
		if first {
			version, err := readVersion(line)
			if err != nil {
				return result, err
			}
			result.version = version
		}
		overlong := errors.Is(err, bufio.ErrBufferFull)
		for offset += len(line); errors.Is(err, bufio.ErrBufferFull); offset += len(line) {
			line, err = lines.ReadSlice('\n')
		}
		switch {
		case errors.Is(err, io.EOF):
			return result, nil
		case err != nil:
			return result, err
		case overlong:
			result.damaged++
			continue
		case first && result.version > 0:
			result.size = offset
			continue
		}
		r, mark, ok := packer.parseLine(line[:len(line)-1])
		if !ok || first {
			result.damaged++
		}
		if !ok {
			continue
		}
		if transaction = append(transaction, r); mark == markLast {
			for _, r := range transaction {
				apply(r)
			}
			result.records += len(transaction)
			result.size, transaction = offset, transaction[:0]
		}
	}
}

// readVersion returns 0 for a line that is no header. It refuses a later format, which would pass for damage.
func readVersion(line []byte) (version int, err error) {
	_, _ = fmt.Fscanf(bytes.NewReader(line), headerPrefix+"%d", &version) // a failure leaves 0
	switch {
	case version > latestVersion:
		return 0, fmt.Errorf("it has format version %d and this program reads up to version %d: "+
			"run the cutwater that wrote it, or move the file away to start without its bans", version, latestVersion)
	case version < 1 || !bytes.Equal(line, header(version)):
		return 0, nil
	}
	return version, nil
}
