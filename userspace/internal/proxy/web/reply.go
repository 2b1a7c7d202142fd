package web

const plainText = "text/plain; charset=utf-8"

// reply sends a text of our own, with whatever fields x.head was given.
func (x *exchange) reply(status int, body []byte) { x.replyAs(status, plainText, body) }

func (x *exchange) replyAs(status int, contentType string, body []byte) {
	head := &x.head
	defer head.Reset()
	head.Status, head.Length = status, int64(len(body))
	if len(body) > 0 {
		head.Header.Add("Content-Type", contentType)
	}
	x.sendBytes(head, body)
}
