package config

import (
	"fmt"
	"testing"
)

func TestEverySchemeTakesRDMAAndAFallback(t *testing.T) {
	for scheme, traits := range serverSchemes {
		config := mustParse(t, fmt.Sprintf(`upstreams: {a: {servers: [{url: "%s+rdma://192.0.2.7:7471", fallback: "%[1]s://b:81"}]}}`, scheme))
		want := Server{URL: scheme + "+rdma://192.0.2.7:7471", Weight: 1, Protocol: traits.protocol, TLS: traits.tls,
			Address: Address{RDMA, "192.0.2.7:7471"}, Fallback: "b:81"}
		got := config.Upstreams["a"].Servers[0]
		if want.Position = got.Position; traits.tls {
			want.ServerName = "192.0.2.7"
		}
		expect(t, scheme, got, want)
		expect(t, "uses RDMA", config.UsesRDMA(), true)
	}
}

func TestRDMAPortsAreApartFromTCPAndLimitedLikeThem(t *testing.T) {
	config := mustParse(t, `
listeners: {address: [":80", "rdma://192.0.2.1:80", "rdma://[::ffff:192.0.2.1]:7471", "rdma://[2001:DB8::1]:80"]}
firewall: {limits: [{connections: 5}]}`)
	addresses := config.Listeners[0].Addresses
	expect(t, "addresses", fmt.Sprint(addresses), "[:80 rdma://192.0.2.1:80 rdma://192.0.2.1:7471 rdma://[2001:db8::1]:80]")
	expect(t, "TCP ports", len(addresses[2].AddrPorts()), 0)
	expect(t, "limited ports", config.Firewall.Limits[0].Ports, []Range{{80, 80}, {7471, 7471}})
	expect(t, "uses RDMA", config.UsesRDMA(), true)
	expect(t, "uses RDMA", mustParse(t, `listeners: {address: ":80", routes: {proxy: "http://a"}}`).UsesRDMA(), false)
}

func TestBadRDMAAddressesAreRefused(t *testing.T) {
	const server = "upstreams:\n a:\n  servers:\n  - "
	expectRefusals(t, [][]string{
		{"listeners:\n address:\n - rdma://a:1\n - rdma://192.0.2.1\n - rdma://192.0.2.1:0", "3: not an RDMA", "4: not an RDMA", "5: not an RDMA"},
		{"listeners:\n- address: rdma://0.0.0.0:1\n- address: rdma://192.0.2.1:1", "3: overlaps"},
		{"listeners:\n- {address: 'rdma://192.0.2.1:1', proxy_protocol: true}", "2: trusted_proxies"},
		{server + "http+rdma://a", "4: needs a port"},
		{server + "http+rdma+unix:///a", "4: unknown scheme"},
		{server + "http+unix+rdma://a:1", "4: unknown scheme"},
		{server + "{url: 'http://a', fallback: 'http://b'}", "4: only an RDMA server"},
		{server + "{url: 'https+rdma://a:1', fallback: 'http://b'}", "4: must start with https://"},
		{server + "{url: 'http+rdma://a:1', fallback: 'http+rdma://b:1'}", "4: must start with http://"},
		{server + "{url: 'http+rdma://a:1', fallback: 'b:80'}", "4: not a URL"},
	})
}
