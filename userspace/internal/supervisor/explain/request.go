package explain

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// maxHead is more than any listener takes, so that its own refusals can be explained.
const maxHead = 256 << 10

// A request is a question that has been checked.
type request struct {
	secure    bool
	host      string // with no port or brackets
	port      uint16
	namesPort bool
	head      string
}

// Check says what, if anything, keeps a question from being put as a request.
func Check(question report.RequestQuestion) error {
	_, err := parse(question)
	return err
}

// parse leaves the target as it is written, and whatever else a client could send for the listener to judge.
func parse(question report.RequestQuestion) (r request, err error) {
	size := len(question.Method) + len(question.URL)
	for _, field := range question.Headers {
		size += len(field) + len("\r\n")
	}
	if size > maxHead {
		return r, fmt.Errorf("the method, the URL and the headers have %d bytes, and the limit is %d", size, maxHead)
	}
	authority, target, err := r.readURL(question.URL)
	if err != nil {
		return r, err
	}
	method := cmp.Or(question.Method, http.MethodGet)
	if strings.ContainsFunc(method, endsWord) {
		return r, fmt.Errorf("%q is not a method", method)
	}
	if method == http.MethodConnect {
		if target = authority; !r.namesPort {
			target += ":" + strconv.Itoa(int(r.port))
		}
	}
	var fields strings.Builder
	host := "Host: " + authority + "\r\n"
	for _, field := range question.Headers {
		name, _, found := strings.Cut(field, ":")
		if !found || name == "" || strings.ContainsFunc(name, endsWord) || strings.ContainsAny(field, "\r\n") {
			return r, fmt.Errorf(`%q is not a header; write "Name: value" on one line`, field)
		}
		if strings.EqualFold(name, "Host") {
			host = ""
		}
		fields.WriteString(field + "\r\n")
	}
	r.head = method + " " + target + " HTTP/1.1\r\n" + host + fields.String() + "\r\n"
	return r, nil
}

func (r *request) readURL(text string) (authority, target string, err error) {
	if strings.ContainsFunc(text, endsWord) {
		return "", "", errors.New("the URL has a space or a control character; percent-encode it")
	}
	sent, _, _ := strings.Cut(text, "#")
	scheme, authority, _ := strings.Cut(sent, "://")
	if end := strings.IndexAny(authority, "/?"); end >= 0 {
		authority, target = authority[:end], authority[end:]
	}
	origin, err := url.Parse(scheme + "://" + authority)
	if err != nil || origin.Hostname() == "" || !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") {
		return "", "", fmt.Errorf("%q is not a URL such as https://example.com/path", text)
	}
	if origin.User != nil {
		return "", "", errors.New("the URL names a user; give an Authorization header instead")
	}
	r.secure, r.host, r.port, r.namesPort = origin.Scheme == "https", origin.Hostname(), 80, origin.Port() != ""
	if r.namesPort {
		port, err := strconv.ParseUint(origin.Port(), 10, 16)
		if err != nil || port == 0 {
			return "", "", fmt.Errorf("the URL's port %q is not from 1 to 65535", origin.Port())
		}
		r.port = uint16(port)
	} else if r.secure {
		r.port = 443
	}
	return strings.TrimSuffix(authority, ":"), "/" + strings.TrimPrefix(target, "/"), nil
}

func endsWord(c rune) bool { return c <= ' ' || c == 0x7f }
