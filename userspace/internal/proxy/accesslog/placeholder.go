package accesslog

import (
	"bytes"
	"crypto/tls"
	"strconv"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/tlsinfo"
	"github.com/cutwater/cutwater/userspace/internal/shared/httpvalue"
)

// A fact is a placeholder that only the log has. It is a number, since a table of functions would
// move every entry to the heap.
type fact uint8

const (
	noFact fact = iota
	requestLine
	target
	referer
	userAgent
	clientSubject

	// No client has a say in how the rest are spelt.

	startTime
	localTime
	isoTime
	status
	bytesSent
	bytesReceived
	duration
	requestTime
	tlsName
	listenerName
	destination
	routeName
	upstreamName
	serverName
	upstreamStatus
	upstreamConnect
	upstreamHead
)

func (f fact) isOurs() bool { return f >= startTime }

// facts has each of config.LogPlaceholders.
var facts = map[string]fact{
	"request": requestLine, "target": target, "referer": referer, "user_agent": userAgent, "client_cert": clientSubject,
	"time": startTime, "time_local": localTime, "time_iso8601": isoTime, "duration": duration, "request_time": requestTime,
	"status": status, "bytes_sent": bytesSent, "bytes_received": bytesReceived, "tls": tlsName,
	"listener": listenerName, "destination": destination, "route": routeName, "upstream": upstreamName, "server": serverName,
	"upstream_status": upstreamStatus, "upstream_connect": upstreamConnect, "upstream_head": upstreamHead,
}

// appendValue adds a field's text, redacted but not escaped.
func (t *Template) appendValue(b []byte, i int, e *Entry, w *workspace) []byte {
	f := &t.fields[i]
	if f.fact != noFact {
		return t.appendFact(b, f.fact, e, w)
	}
	gathered := e.Values.of(t, i)
	switch p := f.part.Placeholder; {
	case p == config.CurrentQuery:
		return t.secrets.appendRedactedQuery(b, gathered)
	case len(gathered) > 0:
		return t.secrets.appendRedacted(b, gathered, appendVerbatim)
	case p == config.Path || p == config.Query || p == config.QuerySuffix || p == config.URI || p == config.Parameter:
		return t.appendOfTarget(b, f, e.Target)
	default:
		return appendOfEntry(b, p, e)
	}
}

func appendVerbatim(b, text []byte) []byte { return append(b, text...) }

func (t *Template) appendOfTarget(b []byte, f *field, target []byte) []byte {
	path, query, _ := bytes.Cut(target, []byte("?"))
	switch p := f.part.Placeholder; {
	case p == config.URI:
		return t.secrets.appendRedacted(b, target, appendVerbatim)
	case p == config.Path:
		return t.secrets.appendRedacted(b, path, appendVerbatim)
	case len(query) == 0:
		return b
	case p == config.QuerySuffix:
		return t.secrets.appendRedactedQuery(append(b, '?'), query)
	case p == config.Query:
		return t.secrets.appendRedactedQuery(b, query)
	}
	for name, value := range httpvalue.Parameters(query) {
		if !httpvalue.Spells(name, f.part.Text) {
			continue
		}
		if f.secret {
			return append(b, redacted...)
		}
		// Decoded first, a secret inside the value would seem to end at its own "&".
		start := len(b)
		b = t.secrets.appendRedacted(b, value, appendVerbatim)
		end := len(b)
		b = httpvalue.AppendUnescaped(b, b[start:])
		return append(b[:start], b[end:]...)
	}
	return b
}

func appendOfEntry(b []byte, p config.Placeholder, e *Entry) []byte {
	switch p {
	case config.Client:
		return appendClient(b, e.Client)
	case config.ClientPort:
		return appendKnown(b, int(e.ClientPort))
	case config.LocalAddress:
		return e.Destination.Addr().WithZone("").AppendTo(b)
	case config.Port:
		return appendKnown(b, int(e.Destination.Port()))
	case config.Scheme:
		return append(b, e.connectionScheme()...)
	case config.Method:
		return append(b, e.Method...)
	case config.Protocol:
		return append(b, e.protocol()...)
	case config.User:
		return append(b, e.User...)
	case config.RequestID:
		return append(b, e.RequestID...)
	case config.UnixTime:
		return appendMilliseconds(b, e.Start.Add(e.Duration).UnixMilli())
	case config.Host, config.SNI:
		if e.Stream == "TCP" { // which may have read the name without ending TLS
			return append(b, e.Host...)
		}
	default:
	}
	return tlsinfo.Append(b, p, e.TLS)
}

func (t *Template) appendFact(b []byte, f fact, e *Entry, w *workspace) []byte {
	switch f {
	case requestLine:
		return t.appendRequestLine(b, e)
	case target:
		return t.secrets.appendRedacted(b, e.Target, appendVerbatim)
	case referer:
		return t.secrets.appendRedacted(b, e.Referer, appendVerbatim)
	case userAgent:
		return append(b, e.UserAgent...)
	case clientSubject:
		return append(b, tlsinfo.Subject(e.TLS)...)
	case startTime:
		return appendTime(b, e.Start, &w.start)
	case localTime:
		return append(b, w.endAsLocal.of(e.Start.Add(e.Duration), localLayout)...)
	case isoTime:
		return append(b, w.end.of(e.Start.Add(e.Duration), "2006-01-02T15:04:05-07:00")...)
	case status:
		return appendKnown(b, e.Status)
	case bytesSent:
		return strconv.AppendInt(b, e.BytesSent, 10)
	case bytesReceived:
		return strconv.AppendInt(b, e.BytesReceived, 10)
	case duration:
		return appendMicroseconds(b, e.Duration)
	case requestTime:
		return appendMilliseconds(b, max(e.Duration, 0).Milliseconds())
	case tlsName:
		if e.TLS != nil {
			return append(b, tls.VersionName(e.TLS.Version)...)
		}
	case listenerName:
		return append(b, e.Listener...)
	case destination:
		return appendZoneless(b, e.Destination)
	case routeName:
		return append(b, e.Route...)
	case upstreamName:
		return append(b, e.Upstream...)
	case serverName:
		return append(b, e.Server...)
	case upstreamStatus:
		return appendKnown(b, e.UpstreamStatus)
	case upstreamConnect:
		return appendIfAnswered(b, e, e.ConnectTime)
	case upstreamHead:
		return appendIfAnswered(b, e, e.HeadTime)
	case noFact:
	}
	return b
}

// appendRequestLine adds the line that the combined format has.
func (t *Template) appendRequestLine(b []byte, e *Entry) []byte {
	switch {
	case e.Stream == "" && e.Method == "":
		return b
	case e.Stream == "":
		b = t.secrets.appendRedacted(append(append(b, e.Method...), ' '), e.Target, appendVerbatim)
		return append(append(b, ' '), e.protocol()...)
	case e.Method != "":
		return append(append(append(b, e.Stream...), ' '), e.Method...)
	case len(e.Host) == 0 || bytes.IndexByte(e.Host, ' ') >= 0: // no real name has a space, and it would add a field
		return append(b, e.Stream...)
	}
	return append(append(append(b, e.Stream...), ' '), e.Host...)
}

// appendKnown takes zero for a number that is not known.
func appendKnown(b []byte, n int) []byte {
	if n == 0 {
		return b
	}
	return strconv.AppendInt(b, int64(n), 10)
}

func appendIfAnswered(b []byte, e *Entry, d time.Duration) []byte {
	if e.UpstreamStatus == 0 {
		return b
	}
	return appendMicroseconds(b, d)
}

// appendMilliseconds adds them as seconds.
func appendMilliseconds(b []byte, n int64) []byte {
	return appendPadded(append(strconv.AppendInt(b, n/1e3, 10), '.'), n%1e3, 1e3)
}
