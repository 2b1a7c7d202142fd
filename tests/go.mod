module github.com/cutwater/cutwater/tests

go 1.26.0

require (
	github.com/cilium/ebpf v0.22.0
	github.com/dustin/go-humanize v1.1.0
	github.com/prometheus/procfs v0.23.0
	github.com/cutwater/cutwater v0.0.0
	golang.org/x/sys v0.50.0
)

require (
	github.com/letsencrypt/pebble/v2 v2.10.3 // indirect
	github.com/vishvananda/netlink v1.3.1 // indirect
	github.com/vishvananda/netns v0.0.5 // indirect
)

replace github.com/cutwater/cutwater => ../
