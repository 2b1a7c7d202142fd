package bans

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/supervisor/statefile"
)

const (
	journalName   = "bans.journal"
	damagedPrefix = journalName + ".damaged-"
)

// A journal is the file that bans survive in. It has one user at a time.
type journal struct {
	dir     string
	version int // of its header
	size    int // bytes that hold whole transactions; 0 if there is no header yet
	records int
	damaged []byte // the text that was found damaged, until a copy of it is kept
}

func openJournal(dir string, apply func(record)) (*journal, error) {
	j := &journal{dir: dir}
	file, err := os.Open(j.path())
	if errors.Is(err, os.ErrNotExist) {
		return j, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the ban journal: %w", err)
	}
	defer file.Close()
	found, err := replay(file, apply)
	if err == nil && found.damaged > 0 {
		j.damaged, err = os.ReadFile(j.path())
	}
	if err != nil {
		return nil, fmt.Errorf("read the ban journal %s: %w", j.path(), err)
	}
	j.version, j.size, j.records = found.version, found.size, found.records
	return j, nil
}

func (j *journal) path() string { return filepath.Join(j.dir, journalName) }

// append makes the records durable, as one transaction or each on its own.
// After an error only rewrite makes the journal whole again.
func (j *journal) append(records []record, together bool) error {
	if versionFor(records) > j.version {
		return errors.New("the journal's version cannot hold these records")
	}
	file, err := os.OpenFile(j.path(), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || j.size == 0 || info.Size() != int64(j.size) {
		return errors.Join(err, errors.New("the journal does not end with a whole transaction"))
	}
	if together && len(records) > 1 {
		// A disk may keep a later page and lose an earlier one, so the line that
		// ends a transaction waits until the others are safe.
		last := len(records) - 1
		if err := j.write(file, records[:last], markMore); err != nil {
			return err
		}
		records = records[last:]
	}
	return j.write(file, records, markLast)
}

func (j *journal) write(file *os.File, records []record, mark string) error {
	size, err := writeLines(file, nil, records, mark)
	if err != nil {
		return err
	}
	j.size += size
	j.records += len(records)
	return file.Sync()
}

// writeLines writes text and then the records, a piece at a time, and returns their size.
func writeLines(w io.Writer, text []byte, records []record, mark string) (size int, err error) {
	const piece = 64 << 10
	for {
		for ; len(records) > 0 && len(text) < piece; records = records[1:] {
			text = records[0].appendLine(text, mark)
		}
		written, err := w.Write(text)
		if size += written; err != nil || len(records) == 0 {
			return size, err
		}
		text = text[:0]
	}
}

// rewrite replaces the journal by one that holds only these bans. A damaged
// journal is never replaced before a copy of it is safe.
func (j *journal) rewrite(bans []record, leastVersion int) error {
	if j.damaged != nil {
		name := fmt.Sprintf("%s%08x", damagedPrefix, crc32.Checksum(j.damaged, castagnoli))
		if err := statefile.Replace(filepath.Join(j.dir, name), j.damaged); err != nil {
			return fmt.Errorf("keep a copy of the damaged journal: %w", err)
		}
		j.damaged = nil
	}
	version := max(leastVersion, versionFor(bans))
	var size int
	err := statefile.ReplaceBy(j.path(), func(w io.Writer) (err error) {
		size, err = writeLines(w, header(version), bans, markLast)
		return err
	})
	if err != nil {
		return err
	}
	j.version, j.size, j.records = version, size, len(bans)
	return nil
}

// isLost reports whether the file has been removed, or is not as we left it.
func (j *journal) isLost() bool {
	info, err := os.Stat(j.path())
	return j.size > 0 && (err != nil || info.Size() < int64(j.size))
}

// bloated reports whether a rewrite would pay, with so many bans in force.
func (j *journal) bloated(bans int) bool {
	return j.records > 2*bans+1000
}

// damagedCopies lists the copies of damaged journals that the operator has not removed.
func damagedCopies(dir string) []string {
	files, _ := os.ReadDir(dir) // saving reports a directory that cannot be used
	var paths []string
	for _, file := range files {
		if strings.HasPrefix(file.Name(), damagedPrefix) {
			paths = append(paths, filepath.Join(dir, file.Name()))
		}
	}
	return paths
}
