package nginx

import (
	"strings"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestNoGuardIsDroppedInSilence(t *testing.T) {
	const (
		trusts = "set_real_ip_from 127.0.0.0/8;"
		guard  = "allow 198.18.0.1; deny all;"
		pass   = "location / { proxy_pass http://127.0.0.1:1; }"
		relay  = "stream { server { listen 81 proxy_protocol; proxy_pass 127.0.0.1:1;"
	)
	server := func(text string) string { return "http { server { " + text + pass + " } }" }
	for _, c := range []struct{ text, output, report string }{
		{server(guard) + relay + trusts + "} }", "client_header: none", ""},
		{server(trusts) + relay + guard + "} }", "", "trusts other proxies"},
		{server("listen 80 proxy_protocol; real_ip_header proxy_protocol;" + trusts + guard), "client_header: none", ""},
		{server("listen 80 proxy_protocol; real_ip_header X-Real-IP;" + trusts + guard), "503", "PROXY protocol"},
		{server("auth_request /a; location /a { proxy_pass http://127.0.0.1:2; proxy_pass_request_headers off; }"), "503", "all of the client's fields"},
		{`server { server_name a.test; } server { server_name ""; return 444; }`, `not: {headers: {Host: {regex: "."}}}`, ""},
		{server("real_ip_header X-Forwarded-For;" + trusts + guard), "allow", "real_ip_recursive on"},
		{server("real_ip_header X-Forwarded-For; real_ip_recursive on;" + trusts + guard), "allow", ""},
		{server("rewrite ^/a /b; if ($uri ~ secret) { return 403; } location /b { try_files $uri /c$uri; }"), "403", "not tested again"},
		{server("server_name $hostname;"), "", "this machine's name"},
		{server(`proxy_set_header Upgrade "";`), "503", "Upgrade"},
		{server("listen 443 ssl; ssl_certificate c; ssl_certificate_key k; ssl_client_certificate a; ssl_verify_client on; ssl_verify_depth 0;"), "", "any length"},
		{"limit_conn_zone $binary_remote_addr zone=z:1m; server { limit_conn z 1; location /a { limit_conn z 2; }" + pass + "}", "", "several numbers"},
	} {
		result, _ := importText(t, c.text)
		left := config.Errors(result.Left).Error()
		if !strings.Contains(string(result.YAML), c.output) || !strings.Contains(left, c.report) || c.report == "" && len(result.Left) > 0 {
			t.Errorf("%s\nwant %q and the report %q, got:\n%s\n%s", c.text, c.output, c.report, result.YAML, left)
		}
	}
}
