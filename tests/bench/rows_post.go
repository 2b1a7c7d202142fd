package main

import (
	"bytes"
	"io"
	"net/http"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

var postRows = []row{
	costRow("post/1kib", "CPU for each 1 KiB POST, 256 connections", 1, compare(smallPostSite, keepAlive(256).serve)),
	costRow("post/1mib", "CPU for each 1 MiB POST, 16 connections", 1,
		compare(largePostSite, keepAlive(16).serve, cutwaterProxy, streamingNginx, nginxProxy, haproxyProxy)),
}

// streamingNginx passes an upload on as it comes, as HAProxy does.
var streamingNginx = nginxVariant("without request buffering", "proxy_request_buffering off;")

func smallPostSite(l *lab) site { return site{origin: smallOrigin(l), upload: randomBytes(1 << 10)} }

// largePostSite has an origin that compares every byte. nginx would answer before it had read them.
func largePostSite(l *lab) site {
	upload := randomBytes(1 << 20)
	return site{upload: upload, origin: rig.Loopback(l).Serve(func(w http.ResponseWriter, r *http.Request) {
		var block [64 << 10]byte
		for rest := upload; len(rest) > 0; {
			n, err := r.Body.Read(block[:])
			same := bytes.HasPrefix(rest, block[:n])
			if rest = rest[min(n, len(rest)):]; !same || err != nil && len(rest) > 0 {
				http.Error(w, "the body is not the one that was sent", http.StatusBadRequest)
				return
			}
		}
		_, _ = io.WriteString(w, smallBody)
	})}
}
