package config

import "testing"

func TestMetricsGetASocketAndAreNoListener(t *testing.T) {
	config := mustParse(t, "listeners: {address: ':80'}\nfirewall: {limits: [{connections: 5}]}\nmetrics: {address: '127.0.0.1:9477'}")
	expect(t, "listeners", len(config.Listeners), 1)
	expect(t, "bound", config.Bound()[1].Addresses, []Address{{"tcp4", "127.0.0.1:9477"}})
	expect(t, "limited ports", config.Firewall.Limits[0].Ports, []Range{{80, 80}})
	expect(t, "short form", mustParse(t, "metrics: unix:/run/metrics").Metrics.Address, Address{"unix", "/run/metrics"})
	for _, off := range []string{"", "metrics: none", "metrics: {address: none}"} {
		expect(t, "bound by "+off, len(mustParse(t, off).Bound()), 0)
	}
}

func TestBadMetricsAddressesAreRefused(t *testing.T) {
	const also = "listeners: {address: ':80', also: '0.0.0.0/0:9000-9999'"
	mustParse(t, also+", except_ports: 9477}\nmetrics: ':9477'")
	expectRefusals(t, [][]string{
		{"metrics: {}", "1: address"},
		{"metrics: 9477", "1: not an address"},
		{"metrics: {address: ':1', path: /m}", "1: unknown key"},
		{"metrics: rdma://192.0.2.1:1", "1: not served over RDMA"},
		{"listeners: {address: ':80'}\nmetrics: 127.0.0.1:80", "2: overlaps"},
		{also + "}\nmetrics: ':9477'", "2: add 9477 to that listener's except_ports"},
	})
}
