package http2

import (
	"net/http"

	"golang.org/x/net/http2/hpack"
)

// maxFieldGrowth is how much more a field counts for than its encoding takes: 32 bytes of overhead
// (RFC 9113, section 6.5.2), and the longest name in the static table.
const maxFieldGrowth = 32 + len("access-control-allow-origin")

// addedFields is the most that encodeRequest adds to a request's own.
const addedFields = 7

var errOverServersLimit = refusal(http.StatusRequestHeaderFieldsTooLarge, "the header is larger than the server takes")

// exceeds reports whether a block of a request with so many fields is over a server's
// MAX_HEADER_LIST_SIZE. Some servers end the whole connection on such a head.
func exceeds(block []byte, fields int, limit uint32) bool {
	if int64(len(block)+(fields+addedFields)*maxFieldGrowth) <= int64(limit) {
		return false
	}
	var size int64
	_, _ = hpack.NewDecoder(0, func(field hpack.HeaderField) { size += int64(field.Size()) }).Write(block) // the block is ours
	return size > int64(limit)
}
