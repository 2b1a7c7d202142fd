package accesslog

import (
	"net/netip"
	"strconv"
)

const localLayout = "02/Jan/2006:15:04:05 -0700"

// appendCombined adds the line that nginx would write in its default format. As there, the time is
// that of the request's end.
func appendCombined(b []byte, e *Entry, secrets secretNames, last *stamp) []byte {
	b = append(appendClient(b, e.Client), " - "...)
	if len(e.User) == 0 {
		b = append(b, '-')
	}
	b = appendHexEscaped(b, e.User)
	b = append(append(b, " ["...), last.of(e.Start.Add(e.Duration), localLayout)...)
	b = appendRequestLine(append(b, `] "`...), e, secrets)
	b = append(b, '"', ' ', byte('0'+e.Status/100%10), byte('0'+e.Status/10%10), byte('0'+e.Status%10), ' ')
	b = strconv.AppendInt(b, e.BytesSent, 10)
	b = appendHeaderValue(b, e.Referer, secrets)
	b = appendHeaderValue(b, e.UserAgent, nil)
	return append(b, '\n')
}

func appendClient(b []byte, client netip.Addr) []byte {
	if !client.IsValid() {
		return append(b, "unix:"...)
	}
	return client.WithZone("").AppendTo(b)
}

func appendRequestLine(b []byte, e *Entry, secrets secretNames) []byte {
	if e.Stream != "" {
		if b = append(b, e.Stream...); len(e.Host) > 0 {
			b = appendHexEscaped(append(b, ' '), e.Host)
		} else if e.Method != "" {
			b = appendHexEscaped(append(b, ' '), []byte(e.Method))
		}
		return b
	}
	if e.Method == "" {
		return append(b, '-')
	}
	b = appendHexEscaped(b, []byte(e.Method))
	b = secrets.appendRedacted(append(b, ' '), e.Target, appendHexEscaped)
	return append(append(b, ' '), e.Version.String()...)
}

func appendHeaderValue(b, value []byte, secrets secretNames) []byte {
	if value == nil {
		return append(b, ` "-"`...)
	}
	return append(secrets.appendRedacted(append(b, ' ', '"'), value, appendHexEscaped), '"')
}

func appendHexEscaped(b, text []byte) []byte {
	for {
		if b, text = appendPlain(b, text); len(text) == 0 {
			return b
		}
		b, text = appendHexByte(b, text[0]), text[1:]
	}
}

func appendHexByte(b []byte, c byte) []byte {
	return append(b, '\\', 'x', hexDigits[c>>4], hexDigits[c&0xf])
}
