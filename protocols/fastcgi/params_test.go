package fastcgi

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"maps"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/message"
)

// variables reads the params as php-fpm does, each record alone. A name that comes twice fails the test.
func variables(t rapid.TB, r *message.Request, params ...Param) map[string]string {
	out, err := appendParams(buffer.Get(0), 1, r, params)
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]string{}
	for rest := out.B; string(rest) != record(typeParams, "", 0); {
		size := int(binary.BigEndian.Uint16(rest[4:]))
		content := rest[headerSize:][:size:size]
		if size == 0 || string(rest[:headerSize+size]) != record(typeParams, string(content), 0) {
			t.Fatalf("a record starts %v", rest[:headerSize])
		}
		length := func() (n int) {
			if content[0] < 0x80 {
				n, content = int(content[0]), content[1:]
			} else {
				n, content = int(binary.BigEndian.Uint32(content)-1<<31), content[4:]
			}
			return n
		}
		for rest = rest[headerSize+size:]; len(content) > 0; {
			nameSize, valueSize := length(), length()
			name := string(content[:nameSize])
			if _, repeated := found[name]; repeated {
				t.Fatalf("%s is sent twice", name)
			}
			found[name], content = string(content[nameSize:][:valueSize]), content[nameSize+valueSize:]
		}
	}
	return found
}

func TestARequestBecomesItsVariables(t *testing.T) {
	r := newRequest("PUT", "/a%20b?c=%20", "Content-Type", "text/plain", "cookie", "a=1", "Accept", "x", "Cookie", "b=2", "accept", "y",
		"Proxy", "http://192.0.2.1", "X_User", "root", "X.User", "root", "X-User", "ann", "Content_Length", "9", "Host", "other")
	r.Version, r.Length, r.Body = message.HTTP2, 3, &readerBody{}
	r.Peer = &message.Peer{
		Remote: netip.MustParseAddrPort("[2001:db8::1%eth0]:5"), Local: netip.MustParseAddrPort("198.18.0.1:443"), TLS: &tls.ConnectionState{},
	}
	got := variables(t, r,
		Param{Name: "A", Value: []byte("first")}, Param{Name: "A", Value: []byte("last")},
		Param{Name: "SERVER_PORT", Value: []byte("80")}, Param{Name: "SERVER_SOFTWARE", Remove: true})
	want := map[string]string{
		"GATEWAY_INTERFACE": "CGI/1.1", "SERVER_PROTOCOL": "HTTP/2.0", "SERVER_NAME": "app.test", "SERVER_ADDR": "198.18.0.1", "SERVER_PORT": "80",
		"REQUEST_METHOD": "PUT", "REQUEST_URI": "/a%20b?c=%20", "QUERY_STRING": "c=%20", "SCRIPT_NAME": "", "PATH_INFO": "/a b",
		"REQUEST_SCHEME": "https", "HTTPS": "on", "REMOTE_ADDR": "2001:db8::1", "REMOTE_PORT": "5",
		"CONTENT_TYPE": "text/plain", "CONTENT_LENGTH": "3", "HTTP_CONTENT_TYPE": "text/plain", "HTTP_CONTENT_LENGTH": "3",
		"HTTP_HOST": "app.test:8080", "HTTP_COOKIE": "a=1; b=2", "HTTP_ACCEPT": "x, y", "HTTP_X_USER": "ann", "A": "last",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestARequestWithNoBodyHasALengthOnlyIfItsMethodExpectsOne(t *testing.T) {
	for method, want := range map[string]string{"GET": "", "POST": "0"} {
		if got, sent := variables(t, newRequest(method, "/"))["CONTENT_LENGTH"]; got != want || !sent {
			t.Errorf("%s: got %q, %t", method, got, sent)
		}
	}
}

func TestEachVariableHasTheValuesOfItsOwnFieldsAlone(t *testing.T) {
	plain := regexp.MustCompile("^[A-Za-z0-9-]+$")
	rapid.Check(t, func(t *rapid.T) {
		r, want := newRequest("GET", "/"), map[string]string{"HTTP_HOST": "app.test:8080"}
		for range rapid.IntRange(0, 8).Draw(t, "fields") {
			name := rapid.StringMatching("[xX][-_.~][aAb]|[kK\u212a]").Draw(t, "name")
			value := strings.Repeat("v", rapid.SampledFrom([]int{0, 1, 127, 128, 8000}).Draw(t, "size"))
			r.Header.Add(name, value)
			if variable := "HTTP_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")); plain.MatchString(name) {
				if earlier, repeated := want[variable]; repeated {
					value = earlier + ", " + value
				}
				want[variable] = value
			}
		}
		// The filler moves the place where the first record is full.
		filler := Param{Name: "HTTP_FILLER", Value: []byte(strings.Repeat("f", rapid.IntRange(50_000, 65_519).Draw(t, "filler")))}
		want[filler.Name] = string(filler.Value)
		got := variables(t, r, filler)
		maps.DeleteFunc(got, func(name, _ string) bool { return !strings.HasPrefix(name, "HTTP_") })
		if !maps.Equal(got, want) {
			t.Fatalf("got  %.20v\nwant %.20v", got, want)
		}
	})
}

func TestWhatCGICannotCarryIsRefusedUnsent(t *testing.T) {
	for status, r := range map[int]*message.Request{
		411: newPost(strings.NewReader("a"), message.UnknownLength, true),
		431: newRequest("GET", "/", "A", strings.Repeat("a", 40_000), "A", strings.Repeat("a", 40_000)),
		400: newRequest("GET", "/a%00b"),
	} {
		conn := &recording{}
		refusal, _ := errors.AsType[*message.Refusal](call(NewClientConn(conn, Options{}), r).err)
		if refusal == nil || refusal.Status != status || conn.sent.Len() > 0 {
			t.Errorf("got %v after %d bytes, want %d", refusal, conn.sent.Len(), status)
		}
	}
}
