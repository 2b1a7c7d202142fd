//go:build nordma

package verbs

import "fmt"

var errLeftOut = fmt.Errorf("%w: this binary was built with -tags nordma; use one built without", ErrNoLibrary)

func openLibrary(string) (uintptr, error) { return 0, errLeftOut }

func findSymbol(uintptr, string) (uintptr, error) { return 0, errLeftOut }

func invoke(uintptr, []uintptr) uintptr { panic(errLeftOut) }
