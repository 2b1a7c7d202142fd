package stall

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// Where a proxy sends requests. The rest go to the HTTP/1.1 origin. No prefix is stripped.
const (
	HTTP2Prefix      = "/h2"
	CompressedPrefix = "/compressed" // the HTTP/1.1 origin, with compression
	FrozenPrefix     = "/frozen"
	FilesPrefix      = "/files"
	slowPrefix       = "/slow"
	hubPath          = "/hub"

	SmallFile = FilesPrefix + "/small.txt" // SmallBody
	LargeFile = FilesPrefix + "/large.txt"

	hubToken = "a-token-for-the-hub-of-stalled-clients"
)

func newRoot(t rig.T) string {
	root := rig.TempDir(t)
	must.Succeed(t, os.Mkdir(filepath.Join(root, FilesPrefix), 0o755))
	must.Succeed(t, os.Chmod(filepath.Join(root, FilesPrefix), 0o755))
	rig.WriteFile(t, root, SmallFile, SmallBody)
	rig.WriteFile(t, root, LargeFile, string(large()))
	return root
}

// LoopbackFront is a Front at free addresses of the loopback interface.
func LoopbackFront(t rig.T) Front {
	return Front{Plain: rig.FreeAddress(), Secure: rig.FreeAddress(), RPC: rig.FreeAddress(), TCP: rig.FreeAddress(), Certificate: rig.NewCertificate(t)}
}

// Listeners is the part of Cutwater's configuration that puts these origins behind the Front. It sets no limit and no timeout.
func (o *Origins) Listeners(f Front) string {
	listen := func(address string) string {
		return fmt.Sprintf("address: %q\n    proxy_protocol: %t", address, f.wantsProxyHeader(address))
	}
	return `
listeners:
  - ` + listen(f.Plain) + `
    routes: &routes
      - {path_regex: '(?i)\.(php|aspx?|jsp|cgi)$', respond: {status: 404}}
      - {path_regex: '(?i)\.(bak|old|orig|swp|sql)$', respond: {status: 404}}
      - {path_regex: '/\.(git|svn|hg|env)(/|$)', respond: {status: 404}}
      - {path_regex: '[^/]+/[^/]+/wp-(admin|login)', respond: {status: 404}}
      - {path_regex: '.*/v[0-9]+/.*/internal$', respond: {status: 404}}
      - {path: ` + HTTP2Prefix + `, proxy: "h2c://` + o.HTTP2 + `"}
      - {path: ` + CompressedPrefix + `, compress: true, proxy: web}
      - {path: ` + FrozenPrefix + `, proxy: "http://` + o.Frozen + `"}
      - {path: ` + slowPrefix + `, proxy: "http://` + o.Slow + `"}
      - {path: ` + FilesPrefix + `, files: {root: "` + o.Root + `"}}
      - {path: ` + hubPath + `, hub: {publish_token_file: "` + o.tokenFile + `"}}
      - {proxy: web}
  - ` + listen(f.Secure) + `
    tls: ` + f.Certificate.YAML() + `
    routes: *routes
  - ` + listen(f.RPC) + `
    protocol: rpc
    routes: [{proxy: "rpc://` + o.RPC + `"}]
  - ` + listen(f.TCP) + `
    protocol: tcp
    routes: [{proxy: "tcp://` + o.TCP + `"}]
upstreams:
  web: {servers: "http://` + o.HTTP1 + `"}
`
}
