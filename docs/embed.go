// Package docs gives the binary the pages of the manual that it quotes.
package docs

import _ "embed"

// Configuration is the reference of every key. The schema takes its descriptions from the tables.
//
//go:embed reference/configuration.md
var Configuration string
