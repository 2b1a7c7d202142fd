package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var bulkRows = []row{
	bulkRow("bulk/download", "memory added by a bulk download", bulkCost{}),
	bulkRow("bulk/download-stalled", "the same to a stalled client", bulkCost{stalled: true}),
	bulkRow("bulk/upload", "memory added by a bulk upload", bulkCost{upload: true}),
	bulkRow("bulk/upload-stalled", "the same to a stalled origin", bulkCost{upload: true, stalled: true}),
}

func bulkRow(name, work string, c bulkCost) row {
	return row{name: name, work: work + ", MiB", rounds: 1, atMost: 10, prepare: c.prepare}
}

// A stalled reader takes this much, stops for this long, then takes the rest.
const (
	stallAfter = 1 << 20
	stallFor   = 3 * time.Second
)

// bulkCost is the peak growth of a new server's resident memory while one body crosses it.
type bulkCost struct{ upload, stalled bool }

func (c bulkCost) prepare(l *lab) []contender {
	s := site{origin: rig.Loopback(l).Serve(func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch {
		case r.URL.Path == "/":
			_, err = io.WriteString(w, smallBody)
		case c.upload:
			err = c.consume(r.Body, l.bulk)
		default:
			w.Header().Set("Content-Length", strconv.FormatUint(l.bulk, 10))
			err = produce(w, l.bulk)
		}
		if err != nil {
			l.Errorf("at the origin: %v", err)
		}
	})}
	return []contender{{"Cutwater", func(l *lab) float64 {
		address := rig.FreeAddress()
		server := startCutwater(l, address, s)
		conn := connect(l, address, s, 1)[0].Conn
		processes := server.Tree()
		before := resident(l, processes)

		done := make(chan error, 1)
		go func() { done <- c.transfer(conn, l.bulk) }()
		for peak := before; ; {
			select {
			case <-time.After(50 * time.Millisecond):
				peak = max(peak, resident(l, processes))
			case err := <-done:
				must.Succeed(l, err)
				return (max(peak, resident(l, processes)) - before) / (1 << 20)
			}
		}
	}}}
}

func (c bulkCost) transfer(conn *rig.Conn, size uint64) error {
	request := rig.Request("/bulk")
	if c.upload {
		request = fmt.Sprintf("PUT /bulk HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", rig.ServerName, size)
	}
	err := errors.Join(conn.Send(request), conn.SetDeadline(time.Now().Add(10*time.Minute)))
	if err == nil && c.upload {
		err = produce(conn, size)
	}
	if err != nil {
		return err
	}
	response, err := http.ReadResponse(conn.Reader, nil)
	switch {
	case err != nil:
		return err
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("the reply is %s", response.Status)
	case c.upload:
		return nil
	}
	return c.consume(response.Body, size)
}

func produce(w io.Writer, size uint64) (err error) {
	block := make([]byte, 256<<10)
	for left := size; left > 0 && err == nil; left -= uint64(len(block)) {
		block = block[:min(left, uint64(len(block)))]
		_, err = w.Write(block)
	}
	return err
}

func (c bulkCost) consume(body io.Reader, size uint64) error {
	block := make([]byte, 256<<10)
	for taken, stall := uint64(0), c.stalled; taken < size; {
		if stall && taken >= stallAfter {
			stall = false
			time.Sleep(stallFor)
		}
		n, err := body.Read(block)
		if taken += uint64(n); err != nil && taken < size {
			return fmt.Errorf("after %d of %d bytes: %w", taken, size, err)
		}
	}
	return nil
}
