package feeds

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestAllowAndTrustFeedsMayShrinkButNotEmpty(t *testing.T) {
	for _, action := range []string{config.FeedAllow, config.FeedTrust} {
		server := newPublisher(t, text(addresses(8)))
		feed := blockFeed(server.URL)
		feed.Action = action
		r := newRig(t, "", feed)
		r.refresh(false)
		server.serve(text(addresses(1)))
		r.refresh(false)
		r.expect(1)
		server.serve(text(""))
		contain(t, r.refresh(false).Error, "--force")
		r.expect(1, "feed_stale")
	}
}

func TestARemovedStateDirectoryIsWrittenAgainWithoutADownload(t *testing.T) {
	server, state := newPublisher(t, text(addresses(2))), filepath.Join(t.TempDir(), "state")
	feed := hourly(server.URL)
	newRig(t, state, feed).refresh(false)
	r := newRig(t, state, feed)
	r.upkeep, r.after = time.Millisecond, time.After
	must.Succeed(t, os.RemoveAll(state))
	write(t, state, "in the way")
	r.Start()
	must.Eventually(t, "a warning", func() bool { return len(r.Warnings()) > 0 })
	r.expect(2, "feed_copy")
	must.Succeed(t, os.Remove(state))
	must.Eventually(t, "no warning", func() bool { return len(r.Warnings()) == 0 })
	r.Close()

	r = daemonAt(t, time.Minute, state, feed)
	r.pausedFor(59 * time.Minute)
	r.expect(2)
	server.expect(t, 1)
	if _, err := os.Stat(r.ledger.path()); err != nil {
		t.Error(err)
	}
}

func TestANewTokenKeepsTheListUntilItHasBeenTried(t *testing.T) {
	server, state := newPublisher(t, text(addresses(8))), t.TempDir()
	feed := hourly(server.URL + "/list?token=old")
	stored, unstored := newRig(t, state, feed), newRig(t, "", feed)
	stored.refresh(false)
	unstored.refresh(false)

	feed.Source = server.URL + "/list?token=new"
	must.Succeed(t, unstored.configure(feed))
	unstored.expect(8)
	moved, trusted := feed, feed
	moved.Source, trusted.Action = server.URL+"/other?token=old", config.FeedTrust
	newRig(t, state, moved).expect(0)
	newRig(t, state, trusted).expect(0)

	server.serve(status(http.StatusForbidden))
	r := daemonAt(t, 0, state, feed)
	r.paused()
	r.expect(8, "feed_stale")
	server.serve(text(addresses(1))) // the query may as well choose another list
	r.refresh(false)
	r.expect(1)
}

func TestAWriterThatPausesLeavesTheListWhole(t *testing.T) {
	state, feed := t.TempDir(), fileFeed(t, addresses(4))
	r := newRig(t, state, feed)
	r.refresh(false)
	writer, err := os.Create(feed.Source)
	must.Succeed(t, err)
	defer writer.Close()
	for _, piece := range []string{"", addresses(2), addresses(2) + "198.18.9.1"} {
		fmt.Fprint(writer, piece)
		contain(t, r.refresh(false).Error, "still writing")
		must.Succeed(t, r.configure(feed))
		r.expect(4, "feed_stale")
		newRig(t, state, feed).expect(4, "feed_stale")
	}
	fmt.Fprintln(writer, "23") // a program that stays, and adds lines
	r.refresh(false)
	r.expect(5)

	must.Succeed(t, writer.Truncate(int64(len(addresses(1)))))
	contain(t, r.refresh(false).Error, "still writing")
	must.Succeed(t, writer.Close())
	r.refresh(false)
	r.expect(1)
}
