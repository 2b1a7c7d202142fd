package config

import (
	"strings"
	"testing"
)

func TestConcurrentIsRefusedOnlyForRPC(t *testing.T) {
	for _, protocol := range everyProtocol {
		_, err := parseString(withRoutesOn(protocol, "{limit: {concurrent: 2}, proxy: '"+exampleServer(protocol)+"'}"))
		if refused := err != nil; refused != (protocol == ProtocolRPC) || refused && !strings.Contains(err.Error(), "use requests") {
			t.Errorf("%s: %v", protocol, err)
		}
	}
}
