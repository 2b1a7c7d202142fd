package bans

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/report"
)

// The journal is a header line and then one line for each record. A line can
// be checked on its own, so damage never spreads. docs/bans.md has the format.
const (
	headerPrefix  = "cutwater-bans "
	formatVersion = 1

	markMore = "+" // the transaction goes on
	markLast = "." // the transaction ends here
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A record sets a ban, or lifts the one with its prefix and origin.
type record struct {
	report.Ban
	lift bool
}

func header() []byte {
	return fmt.Appendf(nil, "%s%d\n", headerPrefix, formatVersion)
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
	text = r.Prefix.AppendTo(text)
	text = strconv.AppendQuote(append(text, '\t'), r.Origin)
	if !r.lift {
		text = append(append(text, '\t'), r.Scope...)
		text = r.Created.AppendFormat(append(text, '\t'), time.RFC3339Nano)
		text = until(r.Ban).AppendFormat(append(text, '\t'), time.RFC3339Nano)
		text = strconv.AppendQuote(append(text, '\t'), r.Reason)
	}
	return fmt.Appendf(text, "\t%08x\n", crc32.Checksum(text[start:], castagnoli))
}

// parseLine reads a line without its newline.
func parseLine(line []byte) (r record, mark string, ok bool) {
	end := bytes.LastIndexByte(line, '\t')
	if end < 0 {
		return r, "", false
	}
	sum, err := strconv.ParseUint(string(line[end+1:]), 16, 32)
	if err != nil || uint32(sum) != crc32.Checksum(line[:end], castagnoli) {
		return r, "", false
	}
	fields := strings.SplitN(string(line[:end]), "\t", 9)
	r.lift = len(fields) == 4 && fields[1] == "lift"
	if !r.lift && (len(fields) != 8 || fields[1] != "ban") {
		return r, "", false
	}
	var errs [5]error
	r.Prefix, errs[0] = netip.ParsePrefix(fields[2])
	r.Origin, errs[1] = strconv.Unquote(fields[3])
	if !r.lift {
		var expires time.Time
		r.Scope = report.Scope(fields[4])
		r.Created, errs[2] = time.Parse(time.RFC3339, fields[5])
		expires, errs[3] = time.Parse(time.RFC3339, fields[6])
		r.Reason, errs[4] = strconv.Unquote(fields[7])
		r.Expires = &expires
	}
	if errs != [5]error{} {
		return r, "", false
	}
	r.Ban, err = Normalize(r.Ban, Forever)
	return r, fields[0], err == nil
}

// replayed says what a journal's text held.
type replayed struct {
	size    int // of the text up to the end of the last whole transaction
	records int
	damaged int // lines that could not be read
}

// replay passes on the readable records of every transaction that was
// finished. What follows the last one is a write that a crash cut short.
func replay(text []byte, apply func(record)) replayed {
	var (
		result      replayed
		offset      int
		transaction []record
	)
	for line := range bytes.Lines(text) {
		first := offset == 0
		offset += len(line)
		line, whole := bytes.CutSuffix(line, []byte("\n"))
		if !whole {
			break
		}
		if first && bytes.Equal(text[:offset], header()) {
			result.size = offset
			continue
		}
		r, mark, ok := parseLine(line)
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
	return result
}

// checkVersion refuses the text of a later format, which would pass for damage.
func checkVersion(text []byte) error {
	var version int
	if _, err := fmt.Fscanf(bytes.NewReader(text), headerPrefix+"%d", &version); err == nil && version > formatVersion {
		return fmt.Errorf("it has format version %d and this program reads version %d: "+
			"run the cutwater that wrote it, or move the file away to start without its bans", version, formatVersion)
	}
	return nil
}
