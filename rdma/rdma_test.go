package rdma

import (
	"strings"
	"testing"
)

func TestBadAddressesAreNamed(t *testing.T) {
	for address, complaint := range map[string]string{
		"198.18.0.1":       "missing port",
		"198.18.0.1:65536": "not a number from 0 to 65535",
		"198.18.0.1:http":  "not a number from 0 to 65535",
	} {
		_, listenErr := Listen(address)
		_, dialErr := Dial(t.Context(), address)
		for _, err := range []error{listenErr, dialErr} {
			if err == nil || !strings.Contains(err.Error(), complaint) || !strings.Contains(err.Error(), "rdma "+address) {
				t.Errorf("%s: %v", address, err)
			}
		}
	}
	if _, err := Dial(t.Context(), ":1"); err == nil || !strings.Contains(err.Error(), "the host must be") {
		t.Errorf("without a host: %v", err)
	}
}
