package web

import (
	"cmp"
	"mime"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// An errorPage shares its body with every route that inherits it.
type errorPage struct {
	statuses    []config.Range
	contentType string
	body        []byte
}

func (c *compiler) errorPages(sources []config.ErrorPage) (pages []errorPage) {
	for _, source := range sources {
		contentType := cmp.Or(mime.TypeByExtension(filepath.Ext(source.File.Path)), plainText)
		pages = append(pages, errorPage{source.Statuses, contentType, c.secrets[source.File.Path]})
	}
	return pages
}

// fail sends an error of our own, with whatever fields x.head was given: the route's page for the
// status, or else one line. The reason is optional, and never quotes the client.
func (x *exchange) fail(status int, reason string) {
	for _, page := range x.route.errorPages {
		if holdsStatus(page.statuses, status) {
			x.replyAs(status, page.contentType, page.body)
			return
		}
	}
	line := strconv.AppendInt(x.scratch[:0], int64(status), 10)
	line = append(append(line, ' '), http.StatusText(status)...)
	if reason != "" {
		line = append(append(line, ": "...), reason...)
	}
	x.scratch = append(line, '\n')
	x.reply(status, x.head.Header.Keep(x.scratch))
}

func holdsStatus(ranges []config.Range, status int) bool {
	return slices.ContainsFunc(ranges, func(r config.Range) bool { return r.Contains(status) })
}
