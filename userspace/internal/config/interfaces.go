package config

import (
	"fmt"
	"strings"
)

const maxInterfaces = 256 // what the kernel program counts apart

func decodeInterfaces(n *node) []Interface {
	var interfaces []Interface
	taken := names{}
	for _, item := range n.listOfAtMost(maxInterfaces) {
		nic := Interface{Position: item.position, Mode: "auto"}
		s := item.sectionOr("name")
		read(s.require("name"), &nic.Name, parseInterfaceName)
		read(s.get("mode"), &nic.Mode, oneOf("auto", "native", "generic"))
		s.finish()
		taken.claim(item, "the interface", nic.Name)
		interfaces = append(interfaces, nic)
	}
	return interfaces
}

// parseInterfaceName takes the names that Linux gives to a device.
func parseInterfaceName(text string) (string, error) {
	const maxLength = 15
	if text == "" || text == "." || text == ".." || len(text) > maxLength ||
		strings.ContainsAny(text, "/: ") || strings.ContainsFunc(text, isUnprintable) {
		return "", fmt.Errorf("%s is not an interface's name (up to %d bytes, with no space, colon or slash); `ip link` lists them", quote(text), maxLength)
	}
	return text, nil
}
