package web

import (
	"bytes"
	"slices"

	"github.com/cutwater/cutwater/protocols/fastcgi"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// cgiMemory holds the variables that a FastCGI server cannot be told from the request alone. Of two with
// one name, the later counts.
type cgiMemory struct {
	params []fastcgi.Param
	text   []byte // growing it leaves earlier values where they are
}

var (
	on               = []byte("on")
	redirectStatus   = []byte("200")
	plainPortNumber  = []byte("80")
	securePortNumber = []byte("443")
)

func (x *exchange) resetCGI() *cgiMemory {
	if x.cgi == nil {
		x.cgi = new(cgiMemory)
	}
	clear(x.cgi.params)
	x.cgi.params, x.cgi.text = x.cgi.params[:0], x.cgi.text[:0]
	return x.cgi
}

// keep takes text with more appended to it, and returns what that is.
func (m *cgiMemory) keep(grown []byte) []byte {
	start := len(m.text)
	m.text = grown
	return slices.Clip(grown[start:])
}

func (m *cgiMemory) join(parts ...[]byte) []byte {
	text := m.text
	for _, part := range parts {
		text = append(text, part...)
	}
	return m.keep(text)
}

func (m *cgiMemory) joinText(start []byte, parts ...string) []byte {
	text := append(m.text, start...)
	for _, part := range parts {
		text = append(text, part...)
	}
	return m.keep(text)
}

func (m *cgiMemory) set(name string, value []byte) {
	m.params = append(m.params, fastcgi.Param{Name: name, Value: value})
}

// setOrRemove sends no variable for an empty value.
func (m *cgiMemory) setOrRemove(name string, value []byte) {
	m.params = append(m.params, fastcgi.Param{Name: name, Value: value, Remove: len(value) == 0})
}

// A paramsFunc gives the variables for one round trip. It is nil for servers of HTTP.
type paramsFunc func(*exchange) *[]fastcgi.Param

func (c *compiler) paramsFor(upstream string) paramsFunc {
	if c.upstreams[upstream].SpeaksFastCGI() {
		return (*exchange).clientParams
	}
	return nil
}

func (f paramsFunc) of(x *exchange) *[]fastcgi.Param {
	if f == nil {
		return nil
	}
	return f(x)
}

// clientParams are for a server that is given no script.
func (x *exchange) clientParams() *[]fastcgi.Param {
	x.resetCGI()
	x.describeClient()
	return &x.cgi.params
}

// scriptParams are those that describeScript has made.
func (x *exchange) scriptParams() *[]fastcgi.Param { return &x.cgi.params }

// describeClient tells of the derived client, in place of the connection's peer.
func (x *exchange) describeClient() {
	m := x.cgi
	m.set("REMOTE_ADDR", m.keep(x.appendValue(m.text, config.Part{Placeholder: config.Client})))
	m.set("REMOTE_PORT", m.keep(x.appendValue(m.text, config.Part{Placeholder: config.ClientPort})))
	m.set("REQUEST_SCHEME", x.client.scheme())
	m.set("SERVER_PORT", x.serverPort())
	if x.client.secure {
		m.set("HTTPS", on)
	} else {
		m.setOrRemove("HTTPS", nil)
	}
	if len(x.host) > 0 {
		m.set("SERVER_NAME", m.keep(x.appendValue(m.text, config.Part{Placeholder: config.Host})))
	}
	if len(x.user) > 0 {
		m.set("REMOTE_USER", x.user)
	}
}

// serverPort returns the port that the client connected to. Behind a proxy, only its Host tells.
func (x *exchange) serverPort() []byte {
	if local := x.request.Peer.Local; local.IsValid() && !x.client.trustedPeer {
		return x.cgi.keep(appendPort(x.cgi.text, local.Port()))
	}
	host := x.receivedHost
	if colon := bytes.LastIndexByte(host, ':'); colon > bytes.LastIndexByte(host, ']') && colon+1 < len(host) {
		return host[colon+1:]
	}
	if x.client.secure {
		return securePortNumber
	}
	return plainPortNumber
}

// describeScript makes all of a script's variables, before any field is edited. The script is a path
// below the root, and name is its URL's.
func (a *php) describeScript(x *exchange, script, name, pathInfo []byte) {
	x.describeClient()
	m := x.cgi
	root := m.joinText(nil, a.Root)
	m.set("DOCUMENT_ROOT", root)
	m.set("SCRIPT_FILENAME", m.join(root, script))
	m.set("SCRIPT_NAME", name)
	m.setOrRemove("PATH_INFO", pathInfo)
	m.set("DOCUMENT_URI", m.join(name, pathInfo))
	m.set("REQUEST_URI", x.receivedTarget)
	m.set("REDIRECT_STATUS", redirectStatus) // php-cgi runs nothing without it
	for _, param := range a.Params {
		text := m.text
		for _, part := range param.Value {
			switch {
			case part.Placeholder != config.Extra:
				text = x.appendValue(text, part)
			case part.Text == config.ScriptName:
				text = append(text, name...)
			case part.Text == config.PathInfo:
				text = append(text, pathInfo...)
			default:
				text = append(text, root...)
			}
		}
		m.params = append(m.params, fastcgi.Param{Name: param.Name, Value: m.keep(text), Remove: param.Remove})
	}
}
