package supervisor

import "testing"

func TestOldTicketKeysStayForAWhileAndThenGo(t *testing.T) {
	var keys ticketKeys
	keys.rotate()
	first := keys[0]
	for age := 1; age < ticketKeysKept; age++ {
		if keys.rotate(); keys[age] != first || keys[0] == first {
			t.Fatalf("after %d rotations the first key is not at that index", age)
		}
	}
	if keys.rotate(); len(keys) != ticketKeysKept {
		t.Errorf("%d keys are kept", len(keys))
	}
}
