package feeds

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/feeds/format"
)

// maxContent bounds what is read of a source: the parser would refuse any more.
const maxContent = format.MaxBytes

var errTooLarge = fmt.Errorf("it is over the limit of %d MiB; split it into several feeds", maxContent>>20)

func isURL(source string) bool { return !filepath.IsAbs(source) }

// displayed returns a source without the parts of a URL that may be secret.
func displayed(source string) string {
	if !isURL(source) {
		return source
	}
	u, err := url.Parse(source)
	if err != nil {
		return "an invalid URL"
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

var secrets = regexp.MustCompile(`(//)[^/\s"]*@|\?[^\s")]+`)

// conceal takes the credentials and queries out of the URLs in a text.
func conceal(text string) string { return secrets.ReplaceAllString(text, "$1") }

// failureOf words an error about a source, fit to be shown.
func failureOf(source string, err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok && inner.Path == source {
		err = inner.Err
	}
	if isURL(source) {
		err = errors.New(conceal(err.Error()))
	}
	return fmt.Errorf("%s: %w", displayed(source), err)
}

func readFile(settings config.Feed) (*document, error) {
	open := hasWriter(settings.Source) // asked first, since a writer may finish right after the read
	content, err := readRegular(settings.Source, maxContent)
	if err != nil {
		return nil, failureOf(settings.Source, err)
	}
	found := newDocument(settings, content)
	if info, err := os.Stat(settings.Source); err == nil {
		found.Updated = info.ModTime()
		found.open = (open || hasWriter(settings.Source)) && time.Since(found.Updated).Abs() < writerPatience
	}
	return found, nil
}

// readRegular reads a regular file that holds still meanwhile.
func readRegular(path string, limit int64) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a pipe would block
	if err != nil {
		return nil, err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !before.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	content, err := readBounded(file, before.Size(), limit)
	if err != nil {
		return nil, err
	}
	after, err := file.Stat()
	if err == nil && (after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime())) {
		err = errors.New("it changed while it was read; write a new file and rename it into place")
	}
	return content, err
}

// readBounded reads to the end. The expected size is -1 if it is not known.
func readBounded(r io.Reader, expected, limit int64) ([]byte, error) {
	if expected > limit {
		return nil, errTooLarge
	}
	content := bytes.NewBuffer(make([]byte, 0, expected+1+bytes.MinRead))
	size, err := content.ReadFrom(io.LimitReader(r, limit+1))
	if size > limit {
		return nil, errTooLarge
	}
	return content.Bytes(), err
}
