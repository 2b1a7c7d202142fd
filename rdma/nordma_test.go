//go:build nordma

package rdma

import (
	"testing"

	"github.com/cutwater/cutwater/rdma/verbs"
)

func TestBuildWithoutRDMASaysSo(t *testing.T) {
	_, err := Listen("198.18.0.1:1")
	wantError(t, err, verbs.ErrNoLibrary)
	_, err = Dial(t.Context(), "198.18.0.1:1")
	wantError(t, err, verbs.ErrNoLibrary)
}
