package files

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"io"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// maxListed bounds the entries that one listing reads, hidden ones included.
const maxListed = 10_000

// A row is one entry of a listing.
type row struct {
	name     string
	kind     Kind
	size     int64
	modified time.Time
}

// List returns an HTML page that links to what a folder offers. The title is the path that the client asked for.
func (f *Folder) List(r *message.Request, urlPath []byte, title string) ([]byte, error) {
	if f.Hidden.coversName(string(urlPath)) {
		return nil, ErrMissing
	}
	rows, cut, err := f.readRows(r, path.Join(".", string(urlPath)))
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(b.kind, a.kind), strings.Compare(a.name, b.name)) // folders first
	})
	return renderListing(title, rows, cut), nil
}

func (f *Folder) readRows(r *message.Request, folder string) (rows []row, cut bool, err error) {
	if err := f.disk.enter(r); err != nil {
		return nil, false, err
	}
	defer f.disk.leave()
	t, err := f.openTree(r)
	if err != nil {
		return nil, false, err
	}
	defer t.close()
	directory, err := t.open(folder, syscall.O_DIRECTORY)
	if err != nil {
		return nil, false, err
	}
	defer directory.Close()
	entries, err := directory.Readdir(maxListed + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	for _, info := range entries[:min(len(entries), maxListed)] {
		name := info.Name()
		// No request can name a file with a backslash, which routes take for a separator.
		if f.Hidden.covers(name) || strings.Contains(name, `\`) {
			continue
		}
		if info.Mode()&fs.ModeSymlink != 0 {
			info, err = t.stat(path.Join(folder, name))
			if err != nil {
				continue
			}
		}
		kind, err := kindOf(info.Mode())
		if err == nil {
			rows = append(rows, row{name, kind, info.Size(), info.ModTime()})
		}
	}
	return rows, len(entries) > maxListed, nil
}

const listingHead = `<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>Index of %[1]s</title>
<style>th, td { padding-right: 2em; text-align: left } tr > :last-child { text-align: right }</style>
<h1>Index of %[1]s</h1>
<table>
<tr><th>Name</th><th>Modified (UTC)</th><th>Bytes</th></tr>
`

func renderListing(title string, rows []row, cut bool) []byte {
	const line = "<tr><td><a href=\"%s\">%s</a></td><td>%s</td><td>%s</td></tr>\n"
	page := fmt.Appendf(nil, listingHead, htmlText(title))
	if title != "/" {
		page = fmt.Appendf(page, line, "../", "../", "", "")
	}
	for _, entry := range rows {
		slash, size := "", strconv.FormatInt(entry.size, 10)
		if entry.kind == Directory {
			slash, size = "/", ""
		}
		// QueryEscape leaves nothing that HTML reads, nor a colon that would make the name a scheme.
		link := strings.ReplaceAll(url.QueryEscape(entry.name), "+", "%20")
		page = fmt.Appendf(page, line, link+slash, htmlText(entry.name)+slash, entry.modified.UTC().Format("2006-01-02 15:04"), size)
	}
	page = append(page, "</table>\n"...)
	if cut {
		page = fmt.Appendf(page, "<p>This list is incomplete: the folder has more than %d entries.</p>\n", maxListed)
	}
	return page
}

func htmlText(text string) string { return html.EscapeString(strings.ToValidUTF8(text, "\uFFFD")) }
