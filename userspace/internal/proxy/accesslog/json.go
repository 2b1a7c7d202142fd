package accesslog

import (
	"crypto/tls"
	"net/netip"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/cutwater/cutwater/userspace/internal/proxy/tlsinfo"
)

// appendJSON adds one object on one line, without the members that have no value. It is written out
// here because encoding/json allocates.
func appendJSON(b []byte, e *Entry, secrets secretNames, last *stamp) []byte {
	b = append(appendTime(append(b, `{"time":"`...), e.Start, last), '"')
	if e.Client.IsValid() {
		b = append(e.Client.WithZone("").AppendTo(append(appendKey(b, "client"), '"')), '"')
	}
	b = appendText(b, "user", e.User)
	b = appendText(b, "method", []byte(e.Method))
	b = appendText(b, "host", e.Host)
	b = appendURL(b, "target", e.Target, secrets)
	b = appendText(b, "protocol", []byte(e.protocol()))
	b = appendNumber(b, "status", int64(e.Status))
	b = appendNumber(b, "bytes_sent", e.BytesSent)
	b = appendNumber(b, "bytes_received", e.BytesReceived)
	b = appendSeconds(b, "duration", e.Duration)
	b = appendURL(b, "referer", e.Referer, secrets)
	b = appendText(b, "user_agent", e.UserAgent)
	b = appendText(b, "request_id", e.RequestID)
	if e.TLS != nil {
		b = appendText(b, "tls", []byte(tls.VersionName(e.TLS.Version)))
		b = appendText(b, "client_cert", tlsinfo.Subject(e.TLS))
	}
	b = appendText(b, "listener", []byte(e.Listener))
	if e.Destination.IsValid() {
		b = append(appendZoneless(append(appendKey(b, "destination"), '"'), e.Destination), '"')
	}
	b = appendText(b, "route", []byte(e.Route))
	b = appendText(b, "upstream", []byte(e.Upstream))
	b = appendText(b, "server", []byte(e.Server))
	if e.UpstreamStatus != 0 {
		b = appendNumber(b, "upstream_status", int64(e.UpstreamStatus))
		b = appendSeconds(b, "upstream_connect", e.ConnectTime)
		b = appendSeconds(b, "upstream_head", e.HeadTime)
	}
	return append(b, "}\n"...)
}

// appendTime puts the milliseconds into the text of their second.
func appendTime(b []byte, t time.Time, last *stamp) []byte {
	const zoneStart = len("2006-01-02T15:04:05")
	text := last.of(t, time.RFC3339)
	b = appendPadded(append(append(b, text[:zoneStart]...), '.'), int64(t.Nanosecond()/1e6), 1e3)
	return append(b, text[zoneStart:]...)
}

// appendZoneless adds nothing for an address that is not valid.
func appendZoneless(b []byte, address netip.AddrPort) []byte {
	return netip.AddrPortFrom(address.Addr().WithZone(""), address.Port()).AppendTo(b)
}

func appendKey(b []byte, key string) []byte {
	return append(append(append(b, ',', '"'), key...), '"', ':')
}

func appendNumber(b []byte, key string, n int64) []byte {
	return strconv.AppendInt(appendKey(b, key), n, 10)
}

func appendSeconds(b []byte, key string, d time.Duration) []byte {
	return appendMicroseconds(appendKey(b, key), d)
}

// appendMicroseconds adds them as seconds.
func appendMicroseconds(b []byte, d time.Duration) []byte {
	microseconds := (max(d, 0) + time.Microsecond/2).Microseconds()
	return appendPadded(append(strconv.AppendInt(b, microseconds/1e6, 10), '.'), microseconds%1e6, 1e6)
}

func appendText(b []byte, key string, text []byte) []byte {
	if len(text) == 0 {
		return b
	}
	return append(appendJSONEscaped(append(appendKey(b, key), '"'), text), '"')
}

func appendURL(b []byte, key string, url []byte, secrets secretNames) []byte {
	if len(url) == 0 {
		return b
	}
	return append(secrets.appendRedacted(append(appendKey(b, key), '"'), url, appendJSONEscaped), '"')
}

// appendJSONEscaped replaces each byte that is not UTF-8 with U+FFFD. Beyond what JSON asks, it
// escapes whatever could command a terminal, break the line or turn its direction.
func appendJSONEscaped(b, text []byte) []byte {
	for {
		if b, text = appendPlain(b, text); len(text) == 0 {
			return b
		}
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', text[0])
		case unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control): // all below U+10000
			b = append(b, '\\', 'u', hexDigits[r>>12], hexDigits[r>>8&0xf], hexDigits[r>>4&0xf], hexDigits[r&0xf])
		default:
			b = utf8.AppendRune(b, r)
		}
		text = text[size:]
	}
}
