package buffering

import (
	"bytes"
	"context"
	"io"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

// holdUploads has count bodies of that size held at once, and returns what their requests say that they
// hold. If peer is set, they share one HTTP/2 connection; otherwise each has a client of its own.
func holdUploads(t *testing.T, s *Store, count, size int, peer *message.Peer) (memory, files int) {
	origin := s.Wrap(server(emptyReply), &config.Settings{})
	defer expectEmpty(t, s)
	for i := range count {
		r := &message.Request{Method: "POST", Length: int64(size), Body: newFlow(noise[:size], io.EOF, 4000), Peer: peer}
		client := netip.AddrFrom4([4]byte{198, 18, 0, byte(i)})
		if peer != nil {
			r.Version, client = message.HTTP2, netip.MustParseAddr("198.18.1.1")
		}
		reply, err := origin.RoundTrip(r, upstream.Call{Client: netip.AddrPortFrom(client, 1)})
		expect(t, "the upload's failure", err, nil)
		held, open := r.Held()
		memory, files = memory+held, files+open
		expect(t, "the requests' holdings are the store's", int64(memory), s.held().memory)
		defer func() {
			got, _ := io.ReadAll(r.Body)
			expect(t, "the same bytes", bytes.Equal(got, noise[:size]), true)
			reply.Close()
			held, open := r.Held()
			expect(t, "held afterwards", held+open, 0)
		}()
	}
	return memory, files
}

func TestBodiesInMemoryFitTheBudget(t *testing.T) {
	s := newTestStore(t)
	s.FitTo(16 * mib)
	memory, files := holdUploads(t, s, 40, 200_000, nil)
	expect(t, "a quarter in memory, and the rest on disk", memory > 3*mib && memory <= 4*mib && files > 0, true)
	s.FitTo(1 << 40)
	expect(t, "the bounds with plenty of memory", [2]usage{s.perClient, s.inAll}, [2]usage{clientBounds, totalBounds})
}

func TestOneConnectionsBodiesTakeLittleMemory(t *testing.T) {
	memory, _ := holdUploads(t, newTestStore(t), 100, 100_000, new(message.Peer))
	expect(t, "within the connection's bound", memory > 0 && memory <= connectionMemory, true)
}

func TestWhileMemoryIsScarceBodiesGoToDiskIfTheyCan(t *testing.T) {
	buffer.SetScarce(true)
	defer buffer.SetScarce(false)
	s := newTestStore(t)
	memory, files := holdUploads(t, s, 1, 500_000, nil)
	expect(t, "a large body is in a file", memory <= chunkSize && files == 1, true)
	_, files = holdUploads(t, s, 1, 10_000, nil)
	expect(t, "a small body's files", files, 0)

	notFolder, err := os.Create(filepath.Join(t.TempDir(), "file"))
	expect(t, "making a file", err, nil)
	defer notFolder.Close()
	expect(t, "using it as the folder", s.UseFolder(notFolder), nil)
	memory, _ = holdUploads(t, s, 1, 500_000, nil)
	expect(t, "without a disk it is in memory", memory >= 490_000, true)
}

// withoutDescriptors leaves clients none, until the test ends.
func withoutDescriptors(t *testing.T) {
	descriptors.Guard(1, 1)
	descriptors.Opened(1)
	t.Cleanup(func() {
		descriptors.Guard(math.MaxInt32, math.MaxInt32)
		descriptors.Relax()
	})
}

func TestAnUploadThatWaitsForADescriptorCountsAndCanGiveWay(t *testing.T) {
	s, r := newTestStore(t), new(message.Request)
	withoutDescriptors(t)
	upload, outcome := &spool{claim: s.claimFor(r, netip.Addr{}), bulky: true}, make(chan error)
	go func() { outcome <- upload.write(noise[:chunkSize]) }()
	for descriptors.Waiting() == 0 {
		time.Sleep(time.Millisecond)
	}
	expect(t, "calls to the disk that it keeps from others", len(diskCalls), 0)
	_, files := r.Held()
	expect(t, "its descriptors while it waits", files, 1)
	r.Cancel(errGaveWay)
	expect(t, "the wait's end", <-outcome, context.Canceled)
	_, files = r.Held()
	expect(t, "its descriptors afterwards", files, 0)
}

func TestABodyThatCanDoWithoutAFileWaitsForNoDescriptor(t *testing.T) {
	buffer.SetScarce(true)
	defer buffer.SetScarce(false)
	s := newTestStore(t)
	withoutDescriptors(t)
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		reply := &spool{claim: s.claimFor(new(message.Request), netip.Addr{})}
		reply.spare = true
		expect(t, "a reply is not read ahead", descriptors.Exhausted(reply.write(noise[:chunkSize])), true)
		_, files := holdUploads(t, s, 1, 100_000, nil)
		expect(t, "an upload's files", files, 0)
		expect(t, "the wait", time.Since(start), 0)
	})
}
