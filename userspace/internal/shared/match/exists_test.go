package match

import (
	"context"
	"io/fs"
	"testing"
)

type diskFunc func() (FileKind, error)

func (f diskFunc) KindOf(string, []byte) (FileKind, error) { return f() }

func diskOf(kind FileKind) Disk { return diskFunc(func() (FileKind, error) { return kind, nil }) }

var anyFile = []Exists{{Root: "/srv", Kind: AnyKind}}

func TestTheDiskIsAskedOnlyWhenAllElseHolds(t *testing.T) {
	var list List[int]
	for i, set := range []Set{
		{Exists: anyFile, Not: []Set{{Paths: []string{"/a"}}}},
		{Not: []Set{{Exists: anyFile}, {Paths: []string{"/a"}}}},
		{Hosts: []string{"a.test"}},
		{Exists: anyFile},
	} {
		list.Add(i, set.Compile())
	}
	r := &Request{Host: []byte("a.test"), Path: []byte("/a"), Disk: diskFunc(func() (FileKind, error) { return Missing, fs.ErrPermission })}
	if got, _ := list.First(r); got != 2 || r.DiskErr() != nil {
		t.Errorf("got route %d and %v", got, r.DiskErr())
	}
	r.Host = nil
	if _, found := list.First(r); found || r.DiskErr() == nil {
		t.Error("the disk's failure is lost")
	}
}

func TestNoTurnIsHeldWhileTheDiskIsAsked(t *testing.T) {
	r := &Request{Path: []byte("/a"), Sender: context.Background()}
	r.Disk = diskFunc(func() (FileKind, error) {
		if r.effort.lane != nil {
			t.Error("the request holds its turn")
		}
		return File, nil
	})
	defer r.Finish()
	r.spend(freeSteps + 1)
	if r.effort.lane == nil || !(Set{Exists: anyFile}).Compile().Holds(r) {
		t.Error("the request took no turn, or found no file")
	}
}
