// The race detector empties pools, so nothing is free of allocation under it.
//go:build !race

package http2

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/http"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

func TestARepeatedRequestAllocatesNothing(t *testing.T) {
	head, mark := &message.Response{Status: http.StatusOK, Length: 1}, []byte("!")
	head.Header.Add("Content-Type", "text/plain")
	client := dialRaw(t, handle(t, func(w message.ResponseWriter, _ *message.Request) {
		_ = w.WriteHead(head)
		_, _ = w.Write(mark)
	}))
	var block bytes.Buffer
	encoder, fields := hpack.NewEncoder(&block), get("cookie", "a=b", "x-id", "a literal in Huffman's code", "a-field-with-a-name-of-some-length", "and a value that is longer than a small buffer")
	id, frame := uint32(1), make([]byte, maxFrameSize)
	allocations := testing.AllocsPerRun(200, func() {
		block.Reset()
		for i := 0; i < len(fields); i += 2 {
			_ = encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1], Sensitive: fields[i] == "x-id"})
		}
		_ = client.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
		id += 2
		for ended := false; !ended; {
			must.Get(io.ReadFull(client.conn, frame[:frameHeaderSize]))
			ended = frame[3] == byte(http2.FrameData) && frame[flagsOffset] == byte(http2.FlagDataEndStream)
			must.Get(io.ReadFull(client.conn, frame[:binary.BigEndian.Uint32(frame)>>8]))
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestAProxiedCallAllocatesNothing(t *testing.T) {
	var trailer message.Header
	trailer.Add("grpc-status", "0")
	client := connect(t, proxy(t, handle(t, func(w message.ResponseWriter, r *message.Request) {
		piece, _ := r.Body.Next()
		_, _ = w.Write(piece)
		_ = w.WriteTrailer(&trailer)
	})))
	r := newGet("/echo")
	r.Method, r.AcceptsTrailers = http.MethodPost, true
	r.Length, r.Body = message.UnknownLength, &arrivedBody{bytes: make([]byte, 128)}
	r.Header.Add("content-type", "application/grpc")
	allocations := testing.AllocsPerRun(500, func() {
		reply := must.Get(client.RoundTrip(r, message.CallOptions{ResponseTimeout: patience}))
		defer reply.Close()
		if size := must.Get(io.Copy(io.Discard, reply)); size != 128 || reply.Trailer() == nil {
			t.Fatalf("got %d bytes and %v", size, reply.Trailer())
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
