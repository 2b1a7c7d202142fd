package feeds

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	connectTimeout  = 10 * time.Second // to connect, and again to shake hands
	answerTimeout   = 30 * time.Second
	downloadTimeout = 2 * time.Minute // for all of it, redirects included
	maxRedirects    = 5
	maxHeader       = 64 << 10
	maxRoots        = 16 << 20
)

// download fetches a feed's URL. It returns no document if the server says that
// the one with the known label is still current.
func download(ctx context.Context, settings config.Feed, known label, v *visit) (*document, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, downloadTimeout, fmt.Errorf("the download took over %s", downloadTimeout))
	defer cancel()
	client, err := newClient(settings.CA.Path)
	if err != nil {
		return nil, err
	}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { v.begin() }})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, settings.Source, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "cutwater")
	if known.ETag != "" {
		request.Header.Set("If-None-Match", known.ETag)
	}
	if known.LastModified != "" {
		request.Header.Set("If-Modified-Since", known.LastModified)
	}
	answer, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	if answer.StatusCode == http.StatusNotModified && known.ETag+known.LastModified != "" {
		return nil, nil
	}
	if answer.StatusCode == http.StatusOK {
		return documentOf(settings, answer)
	}
	err = fmt.Errorf("the server answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	v.Outage = answer.StatusCode >= http.StatusInternalServerError
	if v.RetryAfter = retryAfter(answer.Header, v.ledger.now()); v.RetryAfter > 0 {
		err = fmt.Errorf("%w, and asked for a pause of %s", err, time.Duration(v.RetryAfter)*time.Second)
	}
	return nil, err
}

func documentOf(settings config.Feed, answer *http.Response) (*document, error) {
	content, err := readBounded(answer.Body, answer.ContentLength, maxContent)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("the download was truncated after %d bytes", len(content))
	} else if err != nil {
		return nil, err
	}
	found := newDocument(settings, content)
	found.ETag, found.LastModified = answer.Header.Get("ETag"), answer.Header.Get("Last-Modified")
	return found, nil
}

// newClient returns a client for one download, which leaves no connection behind.
func newClient(ca string) (*http.Client, error) {
	var trust tls.Config
	if ca != "" {
		roots, err := readRegular(ca, maxRoots)
		if err != nil {
			return nil, fmt.Errorf("read the CA file %s: %w", ca, err)
		}
		roots = bytes.ReplaceAll(roots, []byte("\ufeff"), nil) // a byte-order mark hides the block after it
		if trust.RootCAs = x509.NewCertPool(); !trust.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", ca)
		}
	}
	return &http.Client{CheckRedirect: checkRedirect, Transport: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        &trust,
		TLSHandshakeTimeout:    connectTimeout,
		ResponseHeaderTimeout:  answerTimeout,
		MaxResponseHeaderBytes: maxHeader,
		DisableKeepAlives:      true,
	}}, nil
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	next.Header.Del("Referer") // it would pass the query on
	switch {
	case len(earlier) > maxRedirects:
		return fmt.Errorf("the server redirected more than %d times", maxRedirects)
	case earlier[len(earlier)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return fmt.Errorf("refused a redirect from https to %s", displayed(next.URL.String()))
	}
	return nil
}
