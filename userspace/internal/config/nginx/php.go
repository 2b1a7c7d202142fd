package nginx

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

// usualParams has the values, as nginx's files write them, that a script gets with no setting.
var usualParams = map[string][]string{
	"QUERY_STRING": {"$query_string", "$args"}, "REQUEST_METHOD": {"$request_method"}, "CONTENT_TYPE": {"$content_type"}, "CONTENT_LENGTH": {"$content_length"},
	"SCRIPT_NAME": {"$fastcgi_script_name"}, "REQUEST_URI": {"$request_uri"}, "DOCUMENT_URI": {"$document_uri"}, "DOCUMENT_ROOT": {"$document_root", "$realpath_root"},
	"SERVER_PROTOCOL": {"$server_protocol"}, "REQUEST_SCHEME": {"$scheme"}, "HTTPS": {"$https"}, "GATEWAY_INTERFACE": {"CGI/1.1"},
	"SERVER_SOFTWARE": {"nginx/$nginx_version", "nginx"}, "REMOTE_ADDR": {"$remote_addr"}, "REMOTE_PORT": {"$remote_port"}, "REMOTE_USER": {"$remote_user"},
	"SERVER_ADDR": {"$server_addr"}, "SERVER_PORT": {"$server_port"}, "SERVER_NAME": {"$server_name", "$host"}, "REDIRECT_STATUS": {"200"},
	"HTTP_PROXY": {""}, "HTTP_HOST": {"$http_host"},
}

// serveScripts turns fastcgi_pass into php.
func (x *run) serveScripts(pass *directive) {
	x.upstream = "fastcgi"
	server := x.upstreamFor(pass, x.destinationOf(pass))
	x.settleUpstream()
	var script *directive
	for _, d := range x.conf.all("fastcgi_param") {
		if d.Args[0] == "SCRIPT_FILENAME" {
			script = d
		}
	}
	params := x.params()
	if script == nil {
		x.proxyFastCGI(pass, server, params)
		return
	}
	php := outline.Of("root", x.scriptRoot(script, params)).Set("server", server).Set("fallback", "none")
	if index := x.conf.one("fastcgi_index"); index != nil && index.Args[0] != "index.php" {
		php.Set("index", index.Args[0])
	}
	x.settleSymlinks(php)
	if len(params.Entries) > 0 {
		php.Set("params", params)
	}
	if tries := last(x.conf.own["try_files"]); tries != nil {
		x.tryScripts(php, tries)
	}
	x.route.action.Set("php", php)
}

func (x *run) tryScripts(php *outline.Map, d *directive) {
	for _, written := range d.Args[:len(d.Args)-1] {
		tried := x.expand(written)
		script, isConstant := tried.constant()
		switch {
		case tried.is("script_name") || slices.Contains([]string{"$uri", "$uri/", "$uri/index.php"}, written): // php tries these itself
		case isConstant && strings.HasSuffix(script, ".php") && php.Get("fallback") == "none":
			php.Set("fallback", escapePath(script))
		default:
			x.refuse(d, "php tries only the script that the path names, and then one fixed script")
		}
	}
	if last(d.Args) != "=404" {
		php.Set("otherwise", x.otherwise(d))
	}
}

// proxyFastCGI serves an application that has no script. Only its fields can be set.
func (x *run) proxyFastCGI(pass *directive, server string, params *outline.Map) {
	for _, param := range params.Entries {
		field, isField := strings.CutPrefix(param.Key, "HTTP_")
		switch {
		case isField:
			x.route.settings.Below("request_headers").Below("set").Set(headerName(field), param.Value)
		case param.Key == "SCRIPT_NAME" && param.Value == "", param.Key == "PATH_INFO" && (param.Value == "{script_name}" || param.Value == "{current_path}"):
		default:
			x.refuse(pass, "without SCRIPT_FILENAME, Cutwater cannot set the parameter %.80s", param.Key)
		}
	}
	x.changeTarget(pass)
	x.route.action.Set("proxy", server)
}

// scriptRoot returns the folder of the scripts, and leads the request to its own.
func (x *run) scriptRoot(script *directive, params *outline.Map) string {
	written := script.Args[1]
	if written == "$request_filename" || written == "$document_root$fastcgi_script_name" || written == "$realpath_root$fastcgi_script_name" {
		x.needPHP(script)
		folder, below := x.locate()
		if root, _ := x.root(); root.String() == folder+"/" && params.Get("DOCUMENT_ROOT") == nil {
			params.Set("DOCUMENT_ROOT", "{document_root}/")
		}
		if below != nil {
			x.path = below
			x.changeTarget(script)
		}
		return folder
	}
	start, rest := x.expand(written).start()
	switch {
	case start != "" && (rest.is("script_name") || rest.is("current_path")):
		x.needPHP(script)
		if _, err := os.Stat(start); err != nil && x.conf.nearest("root") != nil {
			// That is where php-fpm's container has the scripts, and Cutwater must find them here.
			params.Set("SCRIPT_FILENAME", text(start).String()+"{script_name}")
			folder, _ := x.locate()
			return folder
		}
		x.changeTarget(script)
		return path.Clean(x.absolute(start))
	case len(rest) == 0 && strings.HasSuffix(start, ".php"):
		folder := path.Dir(start)
		if root, _ := x.root(); strings.HasPrefix(start, root.String()+"/") {
			folder = root.String()
		}
		x.path = text(strings.TrimPrefix(start, strings.TrimSuffix(folder, "/")))
		x.changeTarget(script)
		return folder
	}
	x.refuse(script, "Cutwater runs only a .php script that is fixed, or that the path names below a fixed folder")
	return ""
}

// needPHP refuses a location whose scripts may have other extensions: php would send their source.
func (x *run) needPHP(script *directive) {
	written := strings.ToLower(x.place.path + x.path.String())
	if !strings.Contains(written, "php") && !strings.Contains(written, "ph(") {
		x.refuse(x.place.directive, "Cutwater runs only .php scripts, and SCRIPT_FILENAME (%s) may name others here", x.where(script))
	}
}

func (x *run) params() *outline.Map {
	params := new(outline.Map)
	for _, d := range x.conf.all("fastcgi_param") {
		name, written := d.Args[0], d.Args[1]
		params.Delete(name)
		if name == "SCRIPT_FILENAME" || slices.Contains(usualParams[name], written) {
			continue
		}
		v := x.expand(written)
		switch {
		case name == "PATH_INFO" && v.is("path_info"), name == "PATH_TRANSLATED" && last(v).placeholder == "path_info":
		case len(v) == 0 && last(d.Args) == "if_not_empty":
			params.Set(name, "none")
		default:
			params.Set(name, x.template(d, v))
		}
	}
	return params
}
