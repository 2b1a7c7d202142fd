package http2

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/protocols/message"
)

// expectGrowth fails if the heap grows by more than limit until all goroutines wait.
func expectGrowth(t *testing.T, limit int, action func()) {
	t.Helper()
	synctest.Wait()
	before := testhost.HeapInUse()
	action()
	synctest.Wait()
	if grown := testhost.HeapInUse() - before; grown > limit {
		t.Errorf("the heap grew by %d KiB, want at most %d", grown>>10, limit>>10)
	}
}

// indexer encodes as a browser does, with the dynamic table.
func indexer() func(fields ...string) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	return func(fields ...string) []byte {
		block.Reset()
		for i := 0; i < len(fields); i += 2 {
			_ = encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1]})
		}
		return block.Bytes()
	}
}

func TestTheHeadsOfAConnectionAreBoundedTogether(t *testing.T) {
	repeated := func(name string, times int) func(uint32) []string {
		return func(uint32) []string { return slices.Repeat([]string{name, strings.Repeat("a", 3900)}, times) }
	}
	distinct := func(name string, size int) func(uint32) []string {
		return func(id uint32) []string { return []string{name, fmt.Sprint(id) + strings.Repeat("a", size)} }
	}
	for name, test := range map[string]struct {
		fields  func(id uint32) []string
		trailer bool
	}{
		"an entry 16 times":  {fields: repeated("x", 16)},
		"a cookie 16 times":  {fields: repeated("cookie", 16)},
		"a cookie 7 times":   {fields: repeated("cookie", 7)},
		"large literals":     {fields: distinct("x", 60_000)},
		"middling literals":  {fields: distinct("x", 17_000)},
		"changing cookies":   {fields: distinct("cookie", 30_000)},
		"repeating trailers": {fields: repeated("x", 16), trailer: true},
		"literal trailers":   {fields: distinct("x", 60_000), trailer: true},
	} {
		bubble(t, name, func(t *testing.T) {
			client, index := dialPiped(t, untilCancelled), indexer()
			expectGrowth(t, 1536<<10, func() {
				for id := uint32(1); id < 2*(maxStreams-1); id += 2 {
					if test.trailer {
						client.head(id, false, get()...)
						client.block(id, true, index(test.fields(id)...))
					} else {
						client.block(id, true, index(get(test.fields(id)...)...))
					}
				}
			})
			client.head(2*maxStreams+1, true, get()...)
			if synctest.Wait(); client.stream(2*maxStreams + 1).reset {
				t.Error("the large heads left no room for a small one")
			}
		})
	}
}

func TestAHundredRequestsWithLargeCookiesAreAllServed(t *testing.T) {
	for name, test := range map[string]struct{ crumbs, own int }{"the same 28 KB": {7, 0}, "each its own 8 KB": {0, 8000}} {
		bubble(t, name, func(t *testing.T) {
			cookies := func(id string) (crumbs []string) {
				for i := range test.crumbs {
					crumbs = append(crumbs, fmt.Sprint(i, "=", strings.Repeat("a", 4000)))
				}
				if test.own > 0 {
					crumbs = append(crumbs, id+"="+strings.Repeat("b", test.own))
				}
				return crumbs
			}
			var arrived atomic.Int32
			turns, index := make(chan struct{}), indexer()
			client := dialPiped(t, func(_ message.ResponseWriter, r *message.Request) {
				arrived.Add(1)
				<-turns
				if string(r.Header.Get("cookie")) != strings.Join(cookies(string(r.Header.Get("id"))), "; ") {
					t.Error("a request has the wrong cookies")
				}
			})
			// The second round finds all the room free again.
			for round := range uint32(2) {
				expectGrowth(t, 1536<<10, func() {
					for i := range uint32(maxStreams) {
						id := 2*(round*maxStreams+i) + 1
						fields := get("id", fmt.Sprint(id))
						for _, crumb := range cookies(fmt.Sprint(id)) {
							fields = append(fields, "cookie", crumb)
						}
						client.block(id, true, index(fields...))
					}
				})
				count := arrived.Swap(0)
				if count != maxStreams {
					t.Errorf("%d requests arrived", count)
				}
				for range count {
					turns <- struct{}{}
				}
				synctest.Wait()
			}
		})
	}
}

func TestUnreadRepliesAreBoundedTogether(t *testing.T) {
	// Replies that were read at first have had their windows grow.
	for name, taken := range map[string]uint32{"never read": 0, "read at first": 400_000} {
		bubble(t, name, func(t *testing.T) {
			client := dialPiped(t, forwardTo(connectPiped(t, endless)), http2.Setting{ID: http2.SettingInitialWindowSize, Val: taken})
			_ = client.WriteWindowUpdate(0, maxWindow-initialWindow)
			expectGrowth(t, 7<<20, func() {
				for id := uint32(1); id < 2*maxStreams; id += 2 {
					client.head(id, true, get()...)
				}
			})
			_ = client.WriteWindowUpdate(1, 1<<20)
			if synctest.Wait(); client.stream(1).data != int(taken)+1<<20 {
				t.Error("the unread replies held up another")
			}
		})
	}
}

func TestStalledUploadsAreBoundedTogether(t *testing.T) {
	for name, test := range map[string]struct{ taken, frame int }{
		"never read": {1, maxFrameSize}, "read at first": {400_000, maxFrameSize}, "in odd frames": {1, 1025},
	} {
		bubble(t, name, func(t *testing.T) {
			client := dialPiped(t, readThenStall(test.taken))
			expectGrowth(t, 3<<20, func() {
				for id := uint32(1); id < 2*maxStreams; id += 2 {
					client.head(id, false, get()...)
					client.upload(id, math.MaxInt, test.frame)
				}
			})
		})
	}
}

func TestFifteenStuckUploadsHoldUpNoOther(t *testing.T) {
	isolated(t, func(t *testing.T) {
		client := dialPiped(t, readThenStall(2<<20))
		for id := uint32(1); id < 2*16; id += 2 {
			client.head(id, false, get()...)
			if sent := client.upload(id, math.MaxInt, maxFrameSize); sent < 2<<20 {
				t.Fatalf("stream %d stopped after %d bytes", id, sent)
			}
		}
	})
}

func TestUnreadControlFramesEndTheConnection(t *testing.T) {
	isolated(t, func(t *testing.T) {
		client := newRaw(t, servePiped(t, untilCancelled))
		_ = client.conn.SetDeadline(clock.After(0))
		must.Get(io.WriteString(client.conn, http2.ClientPreface))
		_ = client.WriteSettings()
		expectGrowth(t, 512<<10, func() {
			for range 50_000 {
				if client.WritePing(false, [8]byte{}) != nil {
					return
				}
				time.Sleep(time.Second / time.Duration(pingQuota.perSecond))
			}
			t.Error("the connection lives")
		})
	})
}

func TestARequestIsToldWhatIsKeptForIt(t *testing.T) {
	for name, test := range map[string]struct {
		handler     message.HandlerFunc
		fields      []string
		upload      int
		least, most int
	}{
		"a small request":      {handler: untilCancelled, upload: 1000},
		"a large head":         {handler: untilCancelled, fields: []string{"x", strings.Repeat("a", 60_000)}, least: 50_000, most: 64 << 10},
		"a queued body":        {handler: untilCancelled, upload: 60_000, least: 50_000, most: 80 << 10},
		"a body that was read": {handler: readThenStall(math.MaxInt), upload: 600_000},
		"a waiting piece":      {handler: endless, least: 20_000, most: 32 << 10},
	} {
		bubble(t, name, func(t *testing.T) {
			requests := make(chan *message.Request, 1)
			client := dialPiped(t, func(w message.ResponseWriter, r *message.Request) {
				requests <- r
				test.handler(w, r)
			})
			client.head(1, false, get(test.fields...)...)
			client.upload(1, test.upload, maxFrameSize)
			synctest.Wait()
			if held, _ := (<-requests).Held(); held < test.least || held > test.most {
				t.Errorf("it holds %d", held)
			}
		})
	}
	bubble(t, "an unread reply", func(t *testing.T) {
		r := newGet("/")
		reply := must.Get(connectPiped(t, endless).RoundTrip(r, message.CallOptions{}))
		synctest.Wait()
		open, _ := r.Held()
		reply.Close()
		if closed, _ := r.Held(); open < replyWindows.first/2 || closed != 0 {
			t.Errorf("it holds %d, and %d once closed", open, closed)
		}
	})
}

func TestACutEndsOneStreamWhateverItWaitsFor(t *testing.T) {
	for name, wait := range map[string]func(message.ResponseWriter, *message.Request) error{
		"its body": func(_ message.ResponseWriter, r *message.Request) error { _, err := r.Body.Next(); return err },
		"a window": func(w message.ResponseWriter, _ *message.Request) error {
			_, err := w.Write(make([]byte, 1<<20))
			return err
		},
		"anything else": func(_ message.ResponseWriter, r *message.Request) error { <-r.Context().Done(); return r.Err() },
	} {
		bubble(t, name, func(t *testing.T) {
			cutters, causes := make(chan message.Cutter, 2), make(chan error, 2)
			client := dialPiped(t, func(w message.ResponseWriter, r *message.Request) {
				cutters <- w.(message.Cutter)
				causes <- wait(w, r)
			})
			for _, id := range []uint32{1, 3} {
				client.head(id, false, get()...)
				synctest.Wait()
			}
			(<-cutters).Cut(http.ErrAbortHandler)
			synctest.Wait()
			if len(causes) != 1 || !errors.Is(<-causes, http.ErrAbortHandler) {
				t.Error("not exactly one handler was told the cause")
			}
			if cut := client.stream(1); cut.code != http2.ErrCodeEnhanceYourCalm || client.stream(3).reset {
				t.Errorf("the streams are %+v and %+v", cut, client.stream(3))
			}
		})
	}
}
