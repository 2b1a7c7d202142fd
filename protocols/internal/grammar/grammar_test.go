package grammar

import (
	"testing"

	"golang.org/x/net/http/httpguts"
)

func TestEveryByteInEveryPlaceIsJudgedAsNetHTTPDoes(t *testing.T) {
	for place := range 17 {
		for c := range 256 {
			text := []byte("abcdefghijklmnopq")
			text[place] = byte(c)
			if IsValue(text) != httpguts.ValidHeaderFieldValue(string(text)) || IsToken(text) != httpguts.ValidHeaderFieldName(string(text)) {
				t.Errorf("%q", text)
			}
		}
	}
}

func TestAuthorities(t *testing.T) {
	for text, want := range map[string]bool{
		"a": true, "a:": true, "a:65535": true, "[::1]": true, "[::1]:80": true,
		"": false, ":80": false, "a:65536": false, "a:8a": false, "u@a": false, "[": false, "[]": false, "[::1": false, "[::1]80": false,
	} {
		if _, ok := Authority([]byte(text)); ok != want {
			t.Errorf("%q: got %t", text, ok)
		}
	}
}
