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
const (
	headerPrefix  = "cutwater-bans "
	formatVersion = 1

	// maxLine is more than a record needs, even with every byte of its origin and reason escaped.
	maxLine = 4 << 10

	markMore = "+" // the transaction goes on
	markLast = "." // the transaction ends here
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A record sets a ban, or lifts the one with its prefix and origin.
type record struct {
	prefix netip.Prefix
	*held
	lift   bool
	repeat bool // an earlier record of its Batch has its prefix and origin
}

func (r record) ban() report.Ban {
	ban := report.Ban{Prefix: r.prefix, Scope: r.scope, Origin: r.origin, Reason: r.reason, Created: r.created}
	if r.expires.Before(banset.Forever) {
		ban.Expires = new(r.expires)
	}
	return ban
}

func (r record) lifted() record {
	r.lift = true
	return r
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
	text = r.prefix.AppendTo(text)
	text = strconv.AppendQuote(append(text, '\t'), r.origin)
	if !r.lift {
		text = append(append(text, '\t'), r.scope...)
		text = r.created.AppendFormat(append(text, '\t'), time.RFC3339Nano)
		text = r.expires.AppendFormat(append(text, '\t'), time.RFC3339Nano)
		text = strconv.AppendQuote(append(text, '\t'), r.reason)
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
	fields := strings.SplitN(string(line[:end]), "\t", 9)
	lift := len(fields) == 4 && fields[1] == "lift"
	if !lift && (len(fields) != 8 || fields[1] != "ban") {
		return r, "", false
	}
	var ban report.Ban
	var errs [5]error
	ban.Prefix, errs[0] = netip.ParsePrefix(fields[2])
	ban.Origin, errs[1] = strconv.Unquote(fields[3])
	if !lift {
		var expires time.Time
		ban.Scope = report.Scope(fields[4])
		ban.Created, errs[2] = time.Parse(time.RFC3339, fields[5])
		expires, errs[3] = time.Parse(time.RFC3339, fields[6])
		ban.Reason, errs[4] = strconv.Unquote(fields[7])
		ban.Expires = &expires
	}
	if errs != [5]error{} {
		return r, "", false
	}
	if ban, err = Normalize(ban, banset.Forever); err != nil {
		return r, "", false
	}
	r = p.pack(ban)
	r.lift = lift
	return r, fields[0], true
}

// replayed says what a journal's text held.
type replayed struct {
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
			if err := checkVersion(line); err != nil {
				return result, err
			}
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
		case first && bytes.Equal(line, header()):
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

// checkVersion refuses the text of a later format, which would pass for damage.
func checkVersion(text []byte) error {
	var version int
	if _, err := fmt.Fscanf(bytes.NewReader(text), headerPrefix+"%d", &version); err == nil && version > formatVersion {
		return fmt.Errorf("it has format version %d and this program reads version %d: "+
			"run the cutwater that wrote it, or move the file away to start without its bans", version, formatVersion)
	}
	return nil
}
