package web

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
)

// gatherReceived copies what the log's template says of the request, before any stage can edit it.
func (x *exchange) gatherReceived(template *accesslog.Template) {
	values := &x.record.values
	values.Reset(template)
	x.host = appendHostName(x.host[:0], x.request.Host) // a request that is shed never gets that far
	values.Gather(accesslog.Received, x.appendValue)
	x.record.entry.Values, x.meter.values = values, values
}

// gatherReply copies what the log's template says of the final head. values is nil if there is no template.
func gatherReply(values *accesslog.Values, head *message.Response) {
	if values == nil {
		return
	}
	values.Gather(accesslog.Replied, func(text []byte, part config.Part) []byte {
		switch name := strings.TrimPrefix(part.Text, config.ResponseHeaderFamily); {
		case strings.EqualFold(name, "Content-Length") && head.Length >= 0 && head.Status >= http.StatusOK && head.Status != http.StatusNoContent:
			return strconv.AppendInt(text, head.Length, 10)
		case strings.EqualFold(name, "Upgrade"):
			return append(text, head.Upgrade...)
		default:
			return appendJoined(text, head.Header.Fields, name)
		}
	})
}
