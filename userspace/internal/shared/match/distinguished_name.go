package match

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
)

// attributeNames are OpenSSL's short names.
var attributeNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.4": "SN", "2.5.4.5": "serialNumber", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "street",
	"2.5.4.10": "O", "2.5.4.11": "OU", "2.5.4.12": "title", "2.5.4.13": "description", "2.5.4.15": "businessCategory",
	"2.5.4.17": "postalCode", "2.5.4.18": "postOfficeBox", "2.5.4.20": "telephoneNumber", "2.5.4.41": "name", "2.5.4.42": "GN",
	"2.5.4.43": "initials", "2.5.4.44": "generationQualifier", "2.5.4.46": "dnQualifier", "2.5.4.65": "pseudonym", "2.5.4.72": "role",
	"2.5.4.97": "organizationIdentifier", "1.2.840.113549.1.9.1": "emailAddress", "1.2.840.113549.1.9.2": "unstructuredName",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.3": "mail", "0.9.2342.19200300.100.1.25": "DC",
	"1.3.6.1.4.1.311.60.2.1.1": "jurisdictionL", "1.3.6.1.4.1.311.60.2.1.2": "jurisdictionST", "1.3.6.1.4.1.311.60.2.1.3": "jurisdictionC",
}

// An attributeSET is one relative name. Package asn1 reads the end of the type's name.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// spellName goes by the encoding, because pkix.Name puts attributes in an order of its own and keeps
// only the last of several common names.
func spellName(encoded []byte, parsed *pkix.Name) string {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(encoded, &sets); err != nil {
		return parsed.String()
	}
	var names []string
	for _, set := range slices.Backward(sets) {
		var attributes []string
		for _, attribute := range slices.Backward(set) {
			attributes = append(attributes, spellAttribute(attribute.Type.String(), attribute.Value))
		}
		names = append(names, strings.Join(attributes, "+"))
	}
	return strings.Join(names, ",")
}

func spellAttribute(oid string, value asn1.RawValue) string {
	name, isKnown := attributeNames[oid]
	if !isKnown {
		return fmt.Sprintf("%s=#%X", oid, value.FullBytes)
	}
	var text string
	if _, err := asn1.Unmarshal(value.FullBytes, &text); err != nil {
		text = string(value.Bytes) // such as a PrintableString with other characters
	}
	spelt := []byte(name + "=")
	for i, c := range []byte(text) {
		switch {
		case c < ' ' || c > '~':
			spelt = fmt.Appendf(spelt, `\%02X`, c)
		case strings.IndexByte(`,+"\<>;`, c) >= 0, c == '#' && i == 0, c == ' ' && (i == 0 || i == len(text)-1):
			spelt = append(spelt, '\\', c)
		default:
			spelt = append(spelt, c)
		}
	}
	return string(spelt)
}
