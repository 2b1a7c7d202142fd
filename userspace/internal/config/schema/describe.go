package schema

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

var (
	heading = regexp.MustCompile(`^#+ (.+)`)
	keySpan = regexp.MustCompile("`([a-z][a-z0-9_.]*)[^`]*`")
	link    = regexp.MustCompile(`\[([^\[\]]+)\]\([^)]+\)`)
)

// Describe takes descriptions from the tables of a Markdown page whose first column is "Key". A table's
// keys lie below the paths that sections gives for its heading, or else below the heading itself.
// It returns an error for each key that f has below none of them.
func (f *Form) Describe(page string, sections map[string][]string) (strays []error) {
	forms := formsByPath{}
	f.Walk("", func(path string, form *Form) {
		if forms[path] == nil { // a list comes before its item
			forms[path] = form
		}
	})
	var parents, columns []string
	for line := range strings.Lines(page) {
		cells := strings.Split(strings.Trim(line, "|\n"), "|")
		switch {
		case heading.MatchString(line):
			title := heading.FindStringSubmatch(line)[1]
			parents = sections[title]
			if parents == nil {
				parents = []string{title}
			}
		case !strings.HasPrefix(line, "|"):
			columns = nil
		case strings.HasPrefix(line, "| Key |"):
			columns = cells
		case columns != nil:
			for _, key := range keySpan.FindAllStringSubmatch(cells[0], -1) {
				if !forms.describe(parents, key[1], description(columns, cells)) {
					strays = append(strays, fmt.Errorf("a table describes %s, which is no key of %q", key[1], parents))
				}
			}
		}
	}
	return strays
}

type formsByPath map[string]*Form

// describe keeps the first description that a key gets.
func (forms formsByPath) describe(parents []string, key, text string) (found bool) {
	for _, parent := range parents {
		if form := forms[join(parent, key)]; form != nil {
			form.Description, found = cmp.Or(form.Description, text), true
		}
	}
	return found
}

// description is a row's last cell, and its default if it has one.
func description(columns, cells []string) string {
	text := strings.TrimSpace(cells[len(cells)-1])
	if len(cells) > 2 && columns[1] == " Default " {
		if value := strings.TrimSpace(cells[1]); strings.HasPrefix(value, "required") {
			text += " (" + value + ")"
		} else if value != "" {
			text += " (default: " + value + ")"
		}
	}
	return link.ReplaceAllString(text, "$1")
}
