package e2e_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// nginxOrigins are the HTTP servers behind a case. Each answers with its name, and notes what it got.
type nginxOrigins struct {
	mutex   sync.Mutex
	replies map[string][]string
	fields  []string
	got     facts
}

// prepare sets how the origins answer the next request, and which of its fields they note.
func (o *nginxOrigins) prepare(replies map[string][]string, fields []string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.replies, o.fields, o.got = replies, fields, nil
}

func (o *nginxOrigins) seen() facts {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.got
}

func (o *nginxOrigins) handler(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		status := http.StatusOK
		for _, reply := range o.note(name, r, body) {
			if field, value, isField := strings.Cut(reply, ": "); isField {
				w.Header().Add(field, value)
			} else {
				status = must.Get(strconv.Atoi(reply))
			}
		}
		w.WriteHeader(status)
		fmt.Fprint(w, name)
	}
}

func (o *nginxOrigins) note(name string, r *http.Request, body []byte) (replies []string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	got := name + " got "
	o.got = append(o.got, got+r.Method+" "+r.RequestURI, got+"Host: "+r.Host)
	if r.TLS != nil && r.TLS.ServerName != "" {
		o.got = append(o.got, got+"SNI "+r.TLS.ServerName)
	}
	o.got.addFields(got, r.Header, o.fields)
	if len(body) > 100 {
		o.got = append(o.got, fmt.Sprintf("%s%d bytes", got, len(body)))
	} else if len(body) > 0 {
		o.got = append(o.got, got+"body "+string(body))
	}
	return o.replies[name]
}

func (o *nginxOrigins) serve(t *testing.T, name string, listener net.Listener) (address string) {
	server := &http.Server{Handler: o.handler(name)}
	go server.Serve(listener) //nolint:errcheck // It ends when the cleanup closes it.
	t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}

func (o *nginxOrigins) serveTLS(t *testing.T, host rig.Host, name string) (address string) {
	certificate := rig.NewCertificateFor(t, name+".test")
	pair := must.Get(tls.LoadX509KeyPair(certificate.CertFile, certificate.KeyFile))
	return o.serve(t, name, tls.NewListener(host.Listen(rig.FreeAddress()), &tls.Config{Certificates: []tls.Certificate{pair}}))
}

func (o *nginxOrigins) serveUnix(t *testing.T, name string) (path string) {
	path = rig.TempDir(t) + "/socket"
	listener := must.Get(net.Listen("unix", path))
	must.Succeed(t, os.Chmod(path, 0o666))
	return o.serve(t, name, listener)
}

// nginxScript prints its own name and what it was told. PHP treats an empty variable as an absent one.
const nginxScript = `<?php
if (isset($_GET['status'])) http_response_code((int) $_GET['status']);
if (isset($_GET['send'])) header('X-Accel-Redirect: ' . $_GET['send']);
echo "ran %s\n";
foreach (['REQUEST_METHOD', 'REQUEST_URI', 'SCRIPT_NAME', 'PATH_INFO', 'QUERY_STRING', 'DOCUMENT_ROOT', 'REMOTE_ADDR', 'HTTPS', 'APP_ENV'] as $name) {
	if (($_SERVER[$name] ?? '') !== '') echo "$name=$_SERVER[$name]\n";
}
echo file_get_contents('php://input');
`

func startNginxPHP(t *testing.T, host rig.Host) (address string) {
	t.Helper()
	address = rig.FreeAddress()
	file := rig.WriteFile(t, rig.TempDir(t), "fpm.conf", fmt.Sprintf(`
[global]
error_log = /dev/null
[www]
listen = %s
pm = static
pm.max_children = 2
`, address))
	host.AsOrdinaryUser().StartServer(address, rig.Program(t, "php-fpm8.2"), "--no-php-ini", "--nodaemonize", "--force-stderr", "--fpm-config", file)
	return address
}
