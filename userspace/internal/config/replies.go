package config

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/cutwater/cutwater/userspace/internal/config/schema"
)

// Respond is a reply of our own, or none at all.
type Respond struct {
	Status   int
	Close    bool // send nothing; Status is then StatusClose
	Body     string
	Template Template // in place of Body
	Page     bool     // the reply is one of our errors, with the route's page for it
}

// StatusClose is logged for an exchange that was ended with no reply, as nginx logs it.
const StatusClose = 444

// Redirect is a reply that sends the client elsewhere.
type Redirect struct {
	To     Template
	Status int
}

func decodeRespond(n *node) *Respond {
	if n.is(scalar) && n.text == "close" {
		return &Respond{Status: StatusClose, Close: true}
	}
	if n.is(probe) {
		n.form.Scalars = append(n.form.Scalars, schema.Enum("close"))
	}
	respond := Respond{Status: http.StatusOK}
	s := n.section()
	read(s.get("status"), &respond.Status, between(200, 599))
	body, template, page := s.get("body"), s.get("template"), s.get("page")
	read(body, &respond.Body, parseText)
	respond.Template = decodeTemplateBy(template, dialect.parseText)
	read(page, &respond.Page, parseBool)
	s.finish()
	if template != nil {
		if body != nil {
			template.fail(`this reply already has "body"`)
		}
		body = template
	}
	hasBody := respond.Body != "" || len(respond.Template) > 0
	if hasBody && isBodiless(respond.Status) {
		body.fail("a reply with status %d cannot have one", respond.Status)
	}
	if respond.Page && (hasBody || respond.Status < http.StatusBadRequest) {
		page.fail("needs a status from 400, and no body")
	}
	return &respond
}

func isBodiless(status int) bool {
	return status == http.StatusNoContent || status == http.StatusResetContent || status == http.StatusNotModified
}

func decodeRedirect(n *node) *Redirect {
	s := n.sectionOr("to")
	redirect := Redirect{To: decodeTemplateBy(s.require("to"), dialect.parseURL), Status: http.StatusPermanentRedirect}
	read(s.get("status"), &redirect.Status, parseRedirectStatus)
	s.finish()
	return &redirect
}

func parseRedirectStatus(text string) (int, error) {
	statuses := []string{"301", "302", "303", "307", "308"}
	if !slices.Contains(statuses, text) {
		return 0, expecting(fmt.Errorf("%s is not a redirect's status; use 301, 302, 303, 307 or 308", quote(text)), schema.Enum(statuses...))
	}
	return strconv.Atoi(text)
}
