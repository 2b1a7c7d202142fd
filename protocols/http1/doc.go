// Package http1 is an HTTP/1.1 server and client connection that allocate nothing for a keep-alive
// request.
//
// Requests follow RFC 9112 strictly. One that two parsers could read differently is refused: a length
// beside chunks, a repeated or odd length, any coding but chunked, a folded line, a space before a
// colon, a CR on its own, and a head whose lines do not end alike.
// A request line may have 8 KiB by default (414), and a request's
// header 100 fields in 64 KiB (431); trailers have the same limits. After a refusal the server stops
// sending and discards input for up to two seconds, so that the client gets to read the answer.
//
// A reply that breaks those rules but has one reading is mended, and is the last on its connection.
//
// Handlers see end-to-end fields only. On the way out, a field that would split the message, or that
// belongs to the protocol, is left out.
//
// Bodies stream both ways at once. A client that resets its connection cancels its request at once.
// One that only stops sending still gets its reply, unless two seconds pass without a byte of it.
//
// A server's connection is one goroutine, and holds no buffer or message while it idles. A client's
// connection starts a goroutine only for a request body that is large or has not arrived.
package http1
