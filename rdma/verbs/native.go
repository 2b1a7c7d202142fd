//go:build !nordma

package verbs

import (
	"fmt"

	"github.com/ebitengine/purego"
)

func openLibrary(name string) (uintptr, error) {
	handle, err := purego.Dlopen(name, purego.RTLD_NOW)
	if err != nil {
		return 0, fmt.Errorf("%w: install librdmacm1, libibverbs1 and ibverbs-providers (%w)", ErrNoLibrary, err)
	}
	return handle, nil
}

func findSymbol(library uintptr, name string) (uintptr, error) { return purego.Dlsym(library, name) }

// invoke allocates nothing. Whatever the arguments point to must be on the heap, and kept alive.
func invoke(function uintptr, arguments []uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, arguments...)
	return result
}
