package essential

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/fstest"
)

func TestResolversComeFromBothFiles(t *testing.T) {
	set := Set{}
	set.AddResolvers(fstest.MapFS{
		"etc/resolv.conf":                 {Data: []byte("#nameserver 198.18.0.9\r\nnameserver\t127.0.0.53 # stub\r\nnameserver\nsortlist 198.18.0.8")},
		"run/systemd/resolve/resolv.conf": {Data: []byte("nameserver fe80::1%eth0\nnameserver bad\nnameserver ::ffff:198.18.0.53")},
	})
	var got []netip.Addr
	for _, entry := range set.Sorted() {
		got = append(got, entry.Address)
	}
	if want := "[127.0.0.53 198.18.0.53 fe80::1]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestHostHasItsOwnAddresses(t *testing.T) {
	set, err := OfHost()
	if role := set[netip.MustParseAddr("127.0.0.1")]; err != nil || role != "an address of this host" {
		t.Errorf("127.0.0.1 is %q (%v)", role, err)
	}
}
