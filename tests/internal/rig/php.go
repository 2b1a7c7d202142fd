package rig

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/cutwater/cutwater/internal/testhost"
)

// PHP is a running php-fpm.
type PHP struct {
	*Process
	// URL names it to Cutwater, and Pass to nginx.
	URL, Pass string
}

// PHP starts php-fpm with so many children, on a Unix socket that every user may connect to.
func (h Host) PHP(children int) PHP {
	h.t.Helper()
	return h.PHPAt(filepath.Join(TempDir(h.t), "fpm.sock"), children)
}

// PHPAt is PHP for a socket's path or a TCP address.
func (h Host) PHPAt(address string, children int) PHP {
	h.t.Helper()
	dir := TempDir(h.t)
	// With no limit on extensions and with fix_pathinfo, php-fpm itself stops nothing from running.
	settings := WriteFile(h.t, dir, "fpm.conf", fmt.Sprintf(`
error_log = %s/log
[test]
listen = %s
listen.mode = 0666
listen.backlog = 4096
pm = static
pm.max_children = %d
security.limit_extensions =
php_admin_value[session.save_path] = %[1]s
php_admin_value[upload_tmp_dir] = %[1]s
`, dir, address, children))
	process := h.Start(Program(h.t, testhost.PHPFPM()), "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", settings)
	if !strings.HasPrefix(address, "/") {
		process.await("php-fpm to accept", func() bool { return h.Knock(address, Patience) == nil })
		return PHP{process, "fastcgi://" + address, address}
	}
	process.await("php-fpm to accept", func() bool {
		conn, err := net.Dial("unix", address)
		return err == nil && conn.Close() == nil
	})
	return PHP{process, "fastcgi+unix://" + address, "unix:" + address}
}

// NginxLocation has nginx run a script if it exists, with the variables of Debian's package.
func (p PHP) NginxLocation() string {
	return `location ~ \.php(/|$) {
		fastcgi_split_path_info ^(.+?\.php)(/.*)$;
		set $path_info $fastcgi_path_info;
		try_files $fastcgi_script_name =404;
		include /etc/nginx/fastcgi.conf;
		fastcgi_param PATH_INFO $path_info if_not_empty;
		fastcgi_buffer_size 32k; fastcgi_buffers 4 32k;
		fastcgi_pass ` + p.Pass + `;
	}`
}
