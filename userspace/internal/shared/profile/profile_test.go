package profile

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestStacksShowTheirTaker(t *testing.T) {
	packed, err := Take(t.Context(), report.ProfileRequest{Process: report.ProcessEngine, Kind: Stacks})
	if err != nil {
		t.Fatal(err)
	}
	if text, err := ReadStacks(packed); err != nil || !strings.Contains(text, t.Name()) {
		t.Errorf("got %v and\n%s", err, text)
	}
}

func TestWhatNoProfileCouldBeIsRefused(t *testing.T) {
	for name, answer := range map[string][]byte{
		"nothing": nil, "text": []byte("hello"), "too much": append([]byte("\x1f\x8b"), make([]byte, MaxSize)...),
	} {
		if Vet(answer) == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func TestStacksThatUnpackWithoutEndAreRefused(t *testing.T) {
	var mebibyte bytes.Buffer
	packer := gzip.NewWriter(&mebibyte)
	_, _ = packer.Write(make([]byte, 1<<20))
	packer.Close()
	if _, err := ReadStacks(bytes.Repeat(mebibyte.Bytes(), 4096)); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v, want the limit", err)
	}
}
