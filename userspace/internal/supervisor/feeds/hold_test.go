package feeds

import (
	"os"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestAHeldListOutlivesItsFileAndAnotherSourceOfItsName(t *testing.T) {
	state, old, tried := t.TempDir(), fileFeed(t, addresses(2)), fileFeed(t, addresses(5))
	r := newRig(t, state, old)
	r.Start()
	r.refresh(false)
	r.Hold()
	must.Succeed(t, r.configure())
	must.Succeed(t, r.configure())
	must.Succeed(t, r.configure(tried))
	r.refresh(false)
	must.Succeed(t, os.Remove(old.Source))
	newRig(t, state, old).expect(2, "feed_stale") // as after a crash

	must.Succeed(t, r.configure(old))
	r.Release()
	r.Close()
	r.expect(2, "feed_stale")
	newRig(t, state, old).expect(2, "feed_stale")
}

func TestReleaseStoresTheCopyThatHadToWait(t *testing.T) {
	state, old, tried := t.TempDir(), fileFeed(t, addresses(2)), fileFeed(t, addresses(5))
	r := newRig(t, state, old)
	r.Start()
	r.Hold()
	must.Succeed(t, r.configure(tried))
	r.refresh(false)
	r.Release()
	r.Close()
	must.Succeed(t, os.Remove(tried.Source))
	newRig(t, state, tried).expect(5, "feed_stale")
}
