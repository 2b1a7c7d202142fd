// Package http2 is an HTTP/2 server and client connection (RFC 9113) for the types of package message.
// It has no server push, priorities or Takeover.
//
// A connection carries 100 streams. A request's window starts at 64 KiB and a reply's at 32 KiB. They
// grow while they are read, by what message.Request.Borrow allows. A client's unread bodies take at most
// 1.5 MiB together. A server's replies share no window, so their readers never hold one another up.
// A connection's requests have 1 MiB for their heads and trailers, past which streams are refused.
//
// A request may have a path of 8 KiB by default (414) and 100 fields in 64 KiB (431); its cookies are joined, and
// count as one field. A malformed message resets its stream. The last piece of a request's body is
// held back until the client has ended the stream, so a body that overruns its length is never whole.
//
// Frames that do no work draw on allowances. A peer that exhausts one gets GOAWAY(ENHANCE_YOUR_CALM):
//
//	kind                 at once  each second  earned by
//	http2_resets         500      100          each head that we send
//	http2_pings          500      100          each head or DATA frame that we send
//	http2_settings       100      10
//	http2_empty_frames   1000     100          four for each head that we send
//
// Resets include those that the peer provokes. Empty frames are DATA without data, PRIORITY, GOAWAY,
// unknown types, heads that are ignored, and WINDOW_UPDATE beyond what our DATA explains. A header
// block of over 64 frames, 256 KiB, or 1 MiB when decoded is http2_continuations. A reset stream keeps
// its handler's slot until the handler returns, and a connection has 200 slots.
//
// An idle connection is one goroutine and holds no buffer. Handlers, writes, and uploads that have to
// wait run on reused goroutines: those of the connection's worker, or else its own, kept for up to a second.
package http2
