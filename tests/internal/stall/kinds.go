// Package stall holds clients that make a proxy keep memory and descriptors for them, and the origins
// that they need. The end-to-end tests and the benchmark aim them at proxies that the rig has started.
package stall

import (
	"strings"
	"time"

	"golang.org/x/net/http2/hpack"
)

// A Kind is one way to behave on a connection.
type Kind struct {
	Name string
	// Does completes "a connection that".
	Does string
	// Bound is the most resident memory that one connection may cost, in bytes. Zero means that none is promised.
	Bound int
	// Crowd is how many connections of this kind an overload has.
	Crowd int
	// Unforwarded says that a proxy in front which speaks HTTP would keep this load to itself.
	Unforwarded bool

	// run returns when the client is cut off.
	run func(*client) error
}

const (
	defaultWindow = 65535
	widestWindow  = 1<<31 - 1
)

// The kinds that speak HTTP/2, with 100 streams each.
var (
	RepeatedFields = Kind{
		Name: "h2-fields", Does: "sends 100 requests with a window of 0, each repeating a 3,900-byte HPACK entry 16 times", Bound: 2 << 20, Crowd: 60,
		run: streams{path: SmallPath, field: hpack.HeaderField{Name: "x-filler", Value: strings.Repeat("x", 3900)}, repeats: 16}.run,
	}
	UnreadReplies = Kind{
		Name: "h2-replies", Does: "opens no window for 100 replies from an HTTP/2 upstream", Bound: 8 << 20, Crowd: 60,
		run: streams{path: HTTP2Prefix + LargePath, window: defaultWindow}.run,
	}
	UnreadSocket = Kind{
		Name: "h2-socket", Does: "opens every window for those replies, and never reads its socket", Bound: 8 << 20, Crowd: 20,
		run: streams{path: HTTP2Prefix + LargePath, window: widestWindow, deaf: true}.run,
	}
	StreamedUploads = Kind{
		Name: "h2-uploads", Does: "sends 100 large uploads to an origin that never reads", Bound: 5 << 20, Crowd: 40,
		run: streams{path: FrozenPrefix, window: defaultWindow, announce: largeSize, upload: largeSize}.run,
	}
	HeldUploads = Kind{
		Name: "h2-held-uploads", Does: "stops 100 uploads of 256 KiB a byte short", Bound: 5 << 20, Crowd: 20,
		run: streams{path: EchoPath, window: defaultWindow, announce: 256 << 10, upload: 256<<10 - 1}.run,
	}
	Trickle = Kind{
		Name: "h2-trickle", Does: "takes one byte a second of each of 100 replies", Crowd: 20,
		run: streams{path: LargePath, trickle: true}.run,
	}
	CompressedReplies = Kind{
		Name: "h2-compressed", Does: "opens no window for 100 compressed replies", Crowd: 10,
		run: streams{path: CompressedPrefix + LargePath, field: hpack.HeaderField{Name: "accept-encoding", Value: "zstd, gzip"}, repeats: 1}.run,
	}
	FrozenRequests = Kind{
		Name: "h2-frozen", Does: "sends 100 requests to an origin that never answers", Crowd: 50,
		run: streams{path: FrozenPrefix, window: defaultWindow}.run,
	}
	Burst = Kind{
		Name: "h2-burst", Does: "sends 100 slow requests at once, which leave idle upstream connections", Crowd: 42,
		run: streams{path: slowPrefix, window: defaultWindow, pause: 10 * time.Second}.run,
	}
	LongPaths = Kind{
		Name: "h2-long-paths", Does: "keeps sending 8 KB paths at five regular expressions", Crowd: 1,
		run: streams{path: "/" + strings.Repeat("a.b/", 2000), window: defaultWindow, pause: 100 * time.Millisecond}.run,
	}
)

// The other kinds.
var (
	UnreadAnswers = Kind{Name: "rpc", Does: "leaves 80 RPC answers of 1 MiB unread", Bound: 32 << 20, Crowd: 20, run: (*client).callAndStall}

	LongRanges      = Kind{Name: "ranges", Does: "keeps asking for a file with a 60 KB Range", Crowd: 4, run: (*client).askForRanges}
	Download        = Kind{Name: "download", Does: "never reads a proxied HTTP/1.1 reply", Crowd: 200, run: getAndStall(LargePath, "")}
	FileDownload    = Kind{Name: "file", Does: "never reads a large file", Crowd: 200, run: getAndStall(LargeFile, "")}
	UnfinishedHead  = Kind{Name: "head", Does: "sends 30 KB of a head, and no end", Crowd: 1000, Unforwarded: true, run: (*client).beginHead}
	Idle            = Kind{Name: "idle", Does: "makes one request and stays", Crowd: 2000, Unforwarded: true, run: (*client).idle}
	WebSocket       = Kind{Name: "websocket", Does: "never reads a proxied WebSocket", Crowd: 200, run: getAndStall(floodPath, upgradeFields)}
	HubWebSocket    = Kind{Name: "hub-websocket", Does: "never reads the hub's WebSocket", Crowd: 50, run: subscribeAndStall(upgradeFields)}
	HubEventStream  = Kind{Name: "hub-events", Does: "never reads the hub's events", Crowd: 50, run: subscribeAndStall("Accept: text/event-stream\r\n")}
	UnreadTCPStream = Kind{Name: "tcp", Does: "never reads a proxied TCP stream", Crowd: 200, run: (*client).connectAndStall}
)

// Kinds are all of them.
var Kinds = []Kind{
	Burst, RepeatedFields, UnreadReplies, UnreadSocket, StreamedUploads, HeldUploads, Trickle, CompressedReplies, FrozenRequests, LongPaths,
	UnreadAnswers, LongRanges, Download, FileDownload, UnfinishedHead, Idle, WebSocket, HubWebSocket, HubEventStream, UnreadTCPStream,
}
