package nginx

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

// framingHeaders are Cutwater's own to write.
var framingHeaders = strings.Fields("connection content-length keep-alive te trailer transfer-encoding upgrade")

func isFraming(name string) bool { return slices.Contains(framingHeaders, strings.ToLower(name)) }

// sentAnyway has what an upstream gets with no edit. An empty value is a field that it never gets.
var sentAnyway = map[string]string{
	"host": "{header.Host}", "x-forwarded-for": "{client}", "x-real-ip": "{client}", "x-forwarded-proto": "{scheme}", "x-forwarded-host": "{header.Host}", "proxy": "",
}

// fields gathers the values of each header, in order.
type fields struct {
	names  []string
	values map[string][]string
}

func (f *fields) add(name, value string) {
	key := strings.ToLower(name)
	if f.values == nil {
		f.values = map[string][]string{}
	}
	if f.values[key] == nil {
		f.names = append(f.names, name)
	}
	f.values[key] = append(f.values[key], value)
}

func (f *fields) Map() *outline.Map {
	m := new(outline.Map)
	for _, name := range f.names {
		m.Set(name, outline.OneOrAll(f.values[strings.ToLower(name)]))
	}
	return m
}

// settleRequest carries proxy_set_header, and reports whether it sets Host.
func (x *run) settleRequest(to destination) (setsHost bool) {
	host, dropsAll := text(to.host()).String(), x.conf.word("proxy_pass_request_headers", "on") == "off"
	var set fields
	var removed []string
	for _, d := range x.conf.all(x.upstream + "_set_header") {
		name, key := d.Args[0], strings.ToLower(d.Args[0])
		if key == "upgrade" && d.Args[1] == "" && x.test(conditions{{key: "headers", name: "Upgrade"}}) {
			x.refuse(d, "Cutwater cannot take Upgrade off a request that asks for one")
		}
		if isFraming(name) {
			continue
		}
		template := x.template(d, x.expand(d.Args[1]))
		usual, isUsual := sentAnyway[key]
		switch {
		case key == "host" && template != "":
			host, setsHost = template, template != text(to.host()).String() // of two, servers refuse both or take one
		case key == "host" || isUsual && template == usual && !dropsAll:
		case template == "":
			removed = append(removed, name)
		case !slices.Contains(set.values[key], template):
			set.add(name, template)
		}
	}
	edits := new(outline.Map)
	removed = slices.DeleteFunc(removed, func(name string) bool { return set.values[strings.ToLower(name)] != nil })
	if dropsAll {
		removed = append([]string{"*"}, removed...)
	}
	if len(removed) > 0 {
		edits.Set("remove", outline.OneOrAll(removed))
	}
	if host != sentAnyway["host"] {
		set.add("Host", host)
		set.names = append([]string{"Host"}, set.names[:len(set.names)-1]...)
	}
	if len(set.names) > 0 {
		edits.Set("set", set.Map())
	}
	if len(edits.Entries) > 0 {
		x.route.settings.Set("request_headers", edits)
	}
	return setsHost
}

// editResponse adds a block of edits after those that the route has.
func (x *run) editResponse(edits *outline.Map) { appendEdits(&x.route.settings, edits) }

func appendEdits(keys *outline.Map, edits any) {
	switch earlier := keys.Get("response_headers").(type) {
	case nil:
		keys.Set("response_headers", edits)
	case outline.List:
		keys.Set("response_headers", append(slices.Clip(earlier), edits))
	default:
		keys.Set("response_headers", outline.List{earlier, edits})
	}
}

// successes are the statuses of the replies that expires and add_header touch.
var successes = outline.List{200, 201, 204, 206, "301-304", 307, 308}

func (x *run) settleResponse() {
	x.addCharset()
	onSuccess := outline.Of("statuses", successes)
	x.expire(onSuccess)
	var added, always fields
	var removed []string
	for _, d := range x.conf.all("add_header") {
		name, v := d.Args[0], x.expand(d.Args[1])
		template := v.String()
		isSingle := slices.Contains([]string{"etag", "last-modified", "content-type"}, strings.ToLower(name))
		switch {
		case isFraming(name), v.is("auth.Set-Cookie"):
		case v.unknown() == "$upstream_cache_status":
			x.report(d, "Cutwater has no cache, so this field is not sent")
		case v.unknown() != "":
			x.report(d, "Cutwater has nothing for %.120s, so this field is not sent", v.unknown())
		case isSingle && template == "":
			removed = append(removed, name)
		case isSingle:
			onSuccess.Below("set").Set(name, x.template(d, v))
		case template == "":
		case last(d.Args[2:]) == "always":
			always.add(name, x.template(d, v))
		default:
			added.add(name, x.template(d, v))
		}
	}
	if removed != nil {
		onSuccess.Set("remove", outline.OneOrAll(removed))
	}
	if added.names != nil {
		onSuccess.Set("add", added.Map())
	}
	if len(onSuccess.Entries) > 1 {
		x.editResponse(onSuccess)
	}
	if always.names == nil {
		return
	}
	others := strings.ToLower(outline.Flow(x.route.settings.Get("response_headers")))
	if slices.ContainsFunc(always.names, func(name string) bool { return strings.Contains(others, strings.ToLower(name)) }) {
		x.editResponse(outline.Of("add", always.Map()))
	} else {
		x.route.settings.Set(additions, outline.Of("add", always.Map()))
	}
}

// expire carries expires. Where nginx would work out a date, max-age alone says the same.
func (x *run) expire(edits *outline.Map) {
	d := x.conf.one("expires")
	if d == nil {
		return
	}
	written, isConstant := x.expand(d.Args[0]).constant()
	age, isTime := parseTime(strings.TrimLeft(written, "+-"))
	const past, future = "Thu, 01 Jan 1970 00:00:01 GMT", "Thu, 31 Dec 2037 23:55:55 GMT"
	switch {
	case isConstant && (written == "off" || written == ""):
	case !isConstant || !isTime && written != "epoch" && written != "max":
		x.report(d, "Cutwater can set only a fixed max-age, so this is left out")
	case written == "max":
		edits.Set("set", outline.Of("Cache-Control", "max-age=315360000").Set("Expires", future))
	case written == "epoch" || written[0] == '-' && age > 0:
		edits.Set("set", outline.Of("Cache-Control", "no-cache").Set("Expires", past))
	default:
		edits.Set("set", outline.Of("Cache-Control", fmt.Sprint("max-age=", int64(age/time.Second))))
	}
}

func (x *run) addCharset() {
	d := x.conf.one("charset")
	if d == nil || d.Args[0] == "off" || x.route.action.Get("redirect") != nil {
		return
	}
	kinds := strings.Fields("text/html text/xml text/plain text/vnd.wap.wml application/javascript application/rss+xml")
	if list := x.conf.one("charset_types"); list != nil {
		kinds = append([]string{"text/html"}, list.Args...)
	}
	from := "^(" + strings.NewReplacer("+", `\+`, ".", `\.`, "*", "[^;]*").Replace(strings.Join(kinds, "|")) + ")$"
	if x.upstream == "" {
		from = strings.TrimSuffix(from, "$") + "(?:;.*)?$" // Cutwater's own types may name one
	}
	rule := outline.Of("from", from).Set("to", "{1}; charset="+text(x.constant(d, d.Args[0])).String())
	x.editResponse(outline.Of("replace", outline.Of("Content-Type", rule)))
}
