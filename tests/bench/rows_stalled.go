package main

import (
	"fmt"

	"github.com/cutwater/cutwater/tests/internal/rig"
	"github.com/cutwater/cutwater/tests/internal/stall"
)

// A stalledProxy puts the origins behind the front, with its default buffers and limits.
type stalledProxy struct {
	name  string
	start func(*lab, stall.Front, *stall.Origins) *rig.Process
}

var (
	stalledNginx   = stalledProxy{"nginx", startStalledNginx}
	stalledHAProxy = stalledProxy{"HAProxy", startStalledHAProxy}
)

// A peer is left out where it lacks the protocol or the feature.
var stalledRows = []row{
	stalledRow(stall.RepeatedFields, 8, stalledNginx, stalledHAProxy),
	stalledRow(stall.UnreadReplies, 8, stalledHAProxy),
	stalledRow(stall.UnreadSocket, 8, stalledHAProxy),
	stalledRow(stall.StreamedUploads, 8, stalledNginx, stalledHAProxy),
	stalledRow(stall.HeldUploads, 8, stalledNginx, stalledHAProxy),
	stalledRow(stall.Trickle, 8, stalledNginx, stalledHAProxy),
	stalledRow(stall.CompressedReplies, 8, stalledNginx, stalledHAProxy),
	stalledRow(stall.FrozenRequests, 8, stalledNginx, stalledHAProxy),
	stalledRow(stall.UnreadAnswers, 8),
	stalledRow(stall.Download, 200, stalledNginx, stalledHAProxy),
	stalledRow(stall.FileDownload, 200, stalledNginx),
	stalledRow(stall.UnfinishedHead, 200, stalledNginx, stalledHAProxy),
	stalledRow(stall.WebSocket, 200, stalledNginx, stalledHAProxy),
	stalledRow(stall.HubWebSocket, 40),
	stalledRow(stall.HubEventStream, 40),
	stalledRow(stall.UnreadTCPStream, 200, stalledNginx, stalledHAProxy),
}

func stalledRow(kind stall.Kind, connections int, peers ...stalledProxy) row {
	return row{
		name: "stalled/" + kind.Name, work: "memory for each connection that " + kind.Does + ", KiB",
		rounds: 1, atMost: float64(kind.Bound) / 1024, untargeted: kind.Bound == 0,
		prepare: func(l *lab) (contenders []contender) {
			origins := stall.NewOrigins(l, rig.Loopback(l))
			for _, p := range entered(l, append([]stalledProxy{{"Cutwater", startStalledCutwater}}, peers...)) {
				// Memory once taken stays taken, so each slice has a new server.
				contenders = append(contenders, contender{p.name, func(l *lab) float64 {
					front := stall.LoopbackFront(l)
					each, crowd := stall.Cost(l, p.start(l, front, origins), front, kind, connections)
					if crowd.CutOff() > 0 {
						l.Logf("%s did not keep every connection:%v", p.name, crowd)
					}
					return float64(each) / 1024
				}})
			}
			return contenders
		},
	}
}

func startStalledCutwater(l *lab, front stall.Front, origins *stall.Origins) *rig.Process {
	return launchCutwater(l, 1, "driver: "+l.driver, origins.Listeners(front))
}

// startStalledNginx keeps no reply on disk and streams the large uploads, as Cutwater does.
func startStalledNginx(l *lab, front stall.Front, origins *stall.Origins) *rig.Process {
	return l.pinned(rig.Loopback(l)).NginxWith(front.Plain, installed(l, nginx).loadStream()+fmt.Sprintf(`
stream { server { listen %s; proxy_pass %s; } }`, front.TCP, origins.TCP)+rig.NginxHTTP(fmt.Sprintf(`
	server {
		listen %s backlog=4096;
		listen %s ssl http2; ssl_certificate %s; ssl_certificate_key %s; ssl_protocols TLSv1.3;
		proxy_http_version 1.1; proxy_max_temp_file_size 0; client_max_body_size 0;
		proxy_set_header Connection $http_connection; proxy_set_header Upgrade $http_upgrade;
		location / { proxy_pass http://%[5]s; }
		location %s { proxy_pass http://%[5]s; gzip on; gzip_types text/plain; }
		location %[7]s { proxy_pass http://%s; proxy_request_buffering off; }
		location %s { root %s; sendfile on; }
	}`, front.Plain, front.Secure, front.Certificate.CertFile, front.Certificate.KeyFile, origins.HTTP1,
		stall.CompressedPrefix, stall.FrozenPrefix, origins.Frozen, stall.FilesPrefix, origins.Root)))
}

func startStalledHAProxy(l *lab, front stall.Front, origins *stall.Origins) *rig.Process {
	return runHAProxy(l, installed(l, haproxy), 1, front.Plain, fmt.Sprintf(`
global
	nbthread 1
	maxconn 4000
defaults
	mode http
	timeout connect 5s
	timeout client 75s
	timeout server 60s
listen stream
	mode tcp
	bind %s
	server origin %s
frontend web
	bind %s ssl crt %s alpn h2
	bind %s
	use_backend http2 if { path_beg %s }
	use_backend compressed if { path_beg %s }
	use_backend frozen if { path_beg %s }
	default_backend http1
backend http2
	server origin %s proto h2
backend frozen
	server origin %s
backend http1
	server origin %[11]s
backend compressed
	compression algo gzip
	server origin %[11]s
`, front.TCP, origins.TCP, front.Secure, front.Certificate.CertFile, front.Plain,
		stall.HTTP2Prefix, stall.CompressedPrefix, stall.FrozenPrefix, origins.HTTP2, origins.Frozen, origins.HTTP1))
}
