package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/net/http2/hpack"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var http2Rows = []row{
	costRow("proxy/h2", "small requests over HTTP/2 and TLS, 32 connections of 10 streams", 0.80,
		compare(overHTTP2(smallSite), underH2load, cutwaterProxy, nginxProxy, haproxyProxy, h2oProxy)).over(9),
	costRow("proxy/h2-browser", "`proxy/browser` over HTTP/2 and TLS, on as many streams", 0.75, compare(overHTTP2(applicationSite), multiplexed)),
	costRow("proxy/grpc", "128-byte gRPC calls over TLS to an `h2c` server, on as many streams", 0.85, compare(overHTTP2(grpcSite), multiplexed)),
}

const (
	http2Connections = 32
	http2Streams     = 10 // on each
	// Each run of h2load makes new connections. Their handshakes are spread over this many requests.
	h2loadRequests = 20_000
)

func underH2load(l *lab, p proxy, s site) func(*lab) float64 {
	address := rig.FreeAddress()
	server := p.start(l, address, s)
	h2load(l, address, h2loadRequests/4) // It fills the upstream pool.
	processes := server.Tree()
	return func(l *lab) float64 {
		return cpuForEach(l, processes, func() int64 {
			h2load(l, address, h2loadRequests)
			return h2loadRequests
		})
	}
}

// h2load makes that many requests. Any reply but a 2xx of the expected size fails the lab.
func h2load(l *lab, address string, requests int) {
	const cipher = "TLS_AES_128_GCM_SHA256"
	result := rig.Loopback(l).Run(rig.Program(l, "h2load"), "-c", strconv.Itoa(http2Connections), "-m", strconv.Itoa(http2Streams),
		"-n", strconv.Itoa(requests), "-t", strconv.Itoa(min(runtime.GOMAXPROCS(0), http2Connections)), "--tls13-ciphers", cipher, "https://"+address+"/")
	for _, want := range []string{
		"Cipher: " + cipher, "Application protocol: h2\n",
		fmt.Sprintf(" %d succeeded", requests), fmt.Sprintf("status codes: %d 2xx", requests), fmt.Sprintf("(%d) data", requests*len(smallBody)),
	} {
		if !strings.Contains(result.Stdout, want) {
			l.Fatalf("want %q from %v", want, result)
		}
	}
}

// grpcSite has grpc-go's echo server beside the load.
func grpcSite(l *lab) site {
	self, err := os.Executable()
	must.Succeed(l, err)
	s := site{origin: rig.FreeAddress(), grpc: true}
	rig.Loopback(l).StartServer(s.origin, self, serveCommand, "grpc", s.origin, "")
	return s
}

// multiplexed is keepAlive for HTTP/2.
func multiplexed(l *lab, p proxy, s site) func(*lab) float64 {
	address, next := rig.FreeAddress(), browserCalls(s)
	if s.grpc {
		next = grpcCall
	}
	server := p.start(l, address, s)
	var clients []*http2Client
	for range http2Connections {
		clients = append(clients, dialHTTP2(l, address, s.client(), next))
	}
	driveStreams(l, clients, 2*l.slice) // It fills the upstream pool.
	processes := server.Tree()
	return func(l *lab) float64 {
		return cpuForEach(l, processes, func() int64 { return driveStreams(l, clients, l.slice) })
	}
}

func requestFields(method, target string, more ...hpack.HeaderField) []hpack.HeaderField {
	return append([]hpack.HeaderField{
		{Name: ":method", Value: method}, {Name: ":authority", Value: rig.ServerName}, {Name: ":scheme", Value: "https"}, {Name: ":path", Value: target},
	}, more...)
}

// browserCalls ask for each route in turn. They have a field for each cookie, as browsers' do.
func browserCalls(s site) func() call {
	var fields []hpack.HeaderField
	for line := range strings.Lines(browserFields) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch name = strings.ToLower(name); name {
		case "connection":
		case "cookie":
			for cookie := range strings.SplitSeq(value, "; ") {
				fields = append(fields, hpack.HeaderField{Name: name, Value: cookie})
			}
		default:
			fields = append(fields, hpack.HeaderField{Name: name, Value: value})
		}
	}
	var calls [applicationRoutes]call
	for i := range calls {
		calls[i] = call{fields: requestFields("GET", browserTarget(i), fields...), reply: []byte(s.body)}
	}
	return func() call { return calls[stamps.Add(1)%applicationRoutes] }
}

var grpcFields = requestFields("POST", "/bench.Echo/Echo",
	hpack.HeaderField{Name: "content-type", Value: "application/grpc"},
	hpack.HeaderField{Name: "user-agent", Value: "grpc-go"},
	hpack.HeaderField{Name: "te", Value: "trailers"})

func grpcCall() call {
	// gRPC's prefix announces 131 bytes, and protobuf's a first field of 128.
	const prefixes = "\x00\x00\x00\x00\x83" + "\x0a\x80\x01"
	message := []byte(prefixes + smallBody)
	stamp(message[len(prefixes):])
	return call{fields: grpcFields, body: message, reply: message, trailer: hpack.HeaderField{Name: "grpc-status", Value: "0"}}
}
