package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

var http2Rows = []row{{
	name: "proxy/h2", work: "the same for HTTP/2 over TLS, 32 connections of 10 streams, µs",
	rounds: 7, ratioAtMost: 0.85, prepare: prepareHTTP2,
}}

// Each run of h2load makes new connections. Their handshakes are spread over this many requests.
const h2loadRequests = 20_000

func prepareHTTP2(l *lab) (contenders []contender) {
	s := secured(smallSite)(l)
	s.http2 = true
	for _, p := range append(proxies, proxy{"h2o", startH2O}) {
		address := rig.FreeAddress()
		server := p.start(l, address, s)
		h2load(l, address, h2loadRequests/4) // It fills the upstream pool.
		processes := server.Tree()
		contenders = append(contenders, contender{p.name, func(l *lab) float64 {
			before := cpuTime(l, processes)
			h2load(l, address, h2loadRequests)
			return (cpuTime(l, processes) - before).Seconds() * 1e6 / h2loadRequests
		}})
	}
	return contenders
}

// h2load makes that many requests. Any reply but a 2xx of the expected size fails the lab.
func h2load(l *lab, address string, requests int) {
	const cipher = "TLS_AES_128_GCM_SHA256"
	result := rig.Loopback(l).Run(rig.Program(l, "h2load"), "-c32", "-m10", "-n", strconv.Itoa(requests), "--tls13-ciphers", cipher, "https://"+address+"/")
	for _, want := range []string{
		"Cipher: " + cipher, "Application protocol: h2\n",
		fmt.Sprintf(" %d succeeded", requests), fmt.Sprintf("status codes: %d 2xx", requests), fmt.Sprintf("(%d) data", requests*len(smallBody)),
	} {
		if !strings.Contains(result.Stdout, want) {
			l.Fatalf("want %q from %v", want, result)
		}
	}
}
