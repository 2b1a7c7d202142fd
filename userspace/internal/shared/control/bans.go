package control

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/shared/banset"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// These calls are JSON like the others, but both ends handle one ban at a time: the text of a full
// table is several times its size, and a request that cannot fit is refused before it has all come.
const (
	banPath  = "/v1/ban"
	bansPath = "/v1/bans"
)

var errTooLarge = fmt.Errorf("the request is over the daemon's limit of %d MiB; send it in parts", maxRequest>>20)

// Ban records and enforces all of the bans or none.
func (c *Client) Ban(request report.BanRequest) (report.BanResult, error) {
	body, text := io.Pipe()
	written := make(chan error)
	go func() {
		err := writeBanRequest(text, request)
		text.CloseWithError(err) // the daemon does nothing with half a request
		written <- err
	}()
	var result report.BanResult
	answer, err := c.post(banPath, body)
	if err == nil {
		result, err = readOutcome[report.BanResult](answer)
		answer.Close()
	}
	body.Close()
	if failure := <-written; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
		return report.BanResult{}, failure
	}
	return result, err
}

func writeBanRequest(w io.Writer, request report.BanRequest) error {
	protected, err := json.Marshal(request.Protected)
	if err != nil {
		return err
	}
	return writeList(w, fmt.Sprintf(`{"force":%t,"protected":%s,"bans":[`, request.Force, protected), request.Bans, "]}")
}

// writeList writes the bans between two pieces of text.
func writeList(w io.Writer, before string, list iter.Seq2[report.Ban, error], after string) error {
	text := bufio.NewWriterSize(w, 64<<10) // it keeps its first error, for Encode or Flush
	encoder := json.NewEncoder(text)
	_, _ = text.WriteString(before)
	separator := ""
	for ban, err := range list {
		if err == nil {
			_, _ = text.WriteString(separator)
			err = encoder.Encode(ban)
		}
		if err != nil {
			return err
		}
		separator = ","
	}
	_, _ = text.WriteString(after)
	return text.Flush()
}

func answerBan(daemon Daemon, w http.ResponseWriter, r *http.Request) {
	var result outcome[report.BanResult]
	reader := listReader{Decoder: json.NewDecoder(r.Body)}
	request, err := reader.request()
	if err == nil {
		result.Reply, err = daemon.Ban(request)
	}
	if err != nil {
		result = outcome[report.BanResult]{Error: err.Error()}
	}
	// A caller that is still sending must get the refusal, not a broken pipe. It hangs up once it has.
	duplex := http.NewResponseController(w)
	_ = duplex.EnableFullDuplex()
	_ = json.NewEncoder(w).Encode(result) // the caller notices an answer that is cut short
	_ = duplex.Flush()
	_, _ = io.Copy(io.Discard, r.Body)
	banset.Settle(reader.count)
}

// Bans lists the bans in force.
func (c *Client) Bans() (report.Bans, error) {
	answer, err := c.post(bansPath, strings.NewReader("{}"))
	if err != nil {
		return report.Bans{}, err
	}
	defer answer.Close()
	return (&listReader{Decoder: json.NewDecoder(answer)}).answer()
}

func answerBans(daemon Daemon, w http.ResponseWriter, _ *http.Request) {
	// The caller notices an answer that is cut short.
	list, err := daemon.Bans()
	if err != nil {
		_ = json.NewEncoder(w).Encode(outcome[none]{Error: err.Error()})
		return
	}
	count := len(list.Bans)
	_ = writeList(w, `{"reply":{"bans":[`, report.EachBan(list.Bans...), "]}}")
	_ = http.NewResponseController(w).Flush()
	banset.Settle(count)
}

// A listReader reads a message that ends with a list of bans.
type listReader struct {
	*json.Decoder
	count int // bans read
}

// request reads as far as the bans, which are read as they are asked for. If the safeguards have
// not come by then, it reads everything.
func (r *listReader) request() (request report.BanRequest, err error) {
	var list []report.Ban
	unread := map[json.Token]any{"force": &request.Force, "protected": &request.Protected, "bans": &list}
	for err = r.expect(json.Delim('{')); err == nil && r.More(); {
		var name json.Token
		switch name, err = r.Token(); {
		case err != nil:
		case unread[name] == nil:
			err = r.Decode(new(json.RawMessage))
		case name == "bans" && len(unread) == 1:
			request.Bans = r.rest(unreadable)
			return request, nil
		default:
			err = r.Decode(unread[name])
			delete(unread, name)
		}
	}
	if err == nil {
		err = r.expect(json.Delim('}'))
	}
	request.Bans, r.count = report.EachBan(list...), len(list)
	return request, unreadable(err)
}

// answer reads what answerBans writes.
func (r *listReader) answer() (report.Bans, error) {
	cutShort := func(err error) error { return fmt.Errorf("read the daemon's answer: %w", err) }
	err := r.expect(json.Delim('{'))
	if name, _ := r.Token(); name == "error" {
		message, _ := r.Token()
		return report.Bans{}, errors.New(fmt.Sprint(message))
	}
	if err = cmp.Or(err, r.expect(json.Delim('{'), "bans")); err != nil {
		return report.Bans{}, cutShort(err)
	}
	list := []report.Ban{}
	for ban, err := range r.rest(cutShort) {
		if err != nil {
			return report.Bans{}, err
		}
		list = append(list, ban)
	}
	return report.Bans{Bans: list}, nil
}

// rest returns the list of bans that ends an object, to be ranged over once. Errors pass through explain.
func (r *listReader) rest(explain func(error) error) iter.Seq2[report.Ban, error] {
	return func(yield func(report.Ban, error) bool) {
		err := r.expect(json.Delim('['))
		for ban := new(report.Ban); err == nil && r.More(); r.count++ {
			*ban = report.Ban{}
			if err = r.Decode(ban); err == nil && !yield(*ban, nil) {
				return
			}
		}
		if err == nil {
			err = r.expect(json.Delim(']'), json.Delim('}'))
		}
		if err != nil {
			yield(report.Ban{}, explain(err))
		}
	}
}

func (r *listReader) expect(tokens ...json.Token) error {
	for _, want := range tokens {
		if token, err := r.Token(); err != nil {
			return err
		} else if token != want {
			return fmt.Errorf("expected %v", want)
		}
	}
	return nil
}

func unreadable(err error) error {
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return errTooLarge
	} else if err != nil {
		return fmt.Errorf("read the ban request: %w", err)
	}
	return nil
}
