package message_test

import (
	"testing"

	"github.com/cutwater/cutwater/protocols/message"
)

type endCounter struct{ ends int }

func (c *endCounter) ConnectionEnded() { c.ends++ }

func TestTheFirstAttachmentLastsUntilTheConnectionEnds(t *testing.T) {
	var peer message.Peer
	first, second := new(endCounter), new(endCounter)
	if peer.Attachment() != nil || peer.Attach(first) != first || peer.Attach(second) != first {
		t.Error("want nothing, and then the first attachment")
	}
	peer.End()
	peer.End()
	if peer.Attach(second) != nil || first.ends != 1 || second.ends != 0 {
		t.Errorf("after the end: %v, with %d and %d calls", peer.Attachment(), first.ends, second.ends)
	}
}
