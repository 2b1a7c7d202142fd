package message

import "testing"

func TestTheRequestsOfAConnectionShareEachSum(t *testing.T) {
	peer := new(Peer)
	first, second, stranger := &Request{Peer: peer}, &Request{Peer: peer}, &Request{Peer: new(Peer)}
	if !first.Borrow(Copies, Copies.Sum()-1) || second.Borrow(Copies, 2) || !second.Borrow(Copies, 1) {
		t.Error("they did not get exactly the sum")
	}
	if !second.Borrow(UploadWindows, 1) || !stranger.Borrow(Copies, 1) || !new(Request).Borrow(Copies, 2*Copies.Sum()) {
		t.Error("another purpose or another connection was refused")
	}
	if first.Repay(Copies, 2); !second.Borrow(Copies, 2) {
		t.Error("what was repaid cannot be borrowed")
	}
}
