package compress

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

const (
	gzipLevel     = 4
	zstdWindowLog = 17
)

// Both codings are a header, blocks and an end. We write the frame ourselves, so that one codec can go on
// where another has flushed. The reply stays one gzip member or one zstd frame: some decoders read no second.
var (
	gzipHeader = []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}
	// zstdHeader announces a window, and no length, dictionary or checksum (RFC 8878, section 3.1.1.1).
	zstdHeader = []byte{0x28, 0xb5, 0x2f, 0xfd, 0, (zstdWindowLog - 10) << 3}
)

// A frame is what one reply's coding must remember, whichever codecs make its blocks.
type frame struct {
	gzip, begun bool
	sum, size   uint32 // of the plain bytes, for gzip
}

func (f *frame) begin(output *bytes.Buffer) {
	switch {
	case f.begun:
	case f.gzip:
		output.Write(gzipHeader)
	default:
		output.Write(zstdHeader)
	}
	f.begun = true
}

func (f *frame) count(plain []byte) {
	if f.gzip {
		f.sum, f.size = crc32.Update(f.sum, crc32.IEEETable, plain), f.size+uint32(len(plain))
	}
}

// end follows the last block.
func (f *frame) end(output *bytes.Buffer) {
	if f.gzip {
		output.Write(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(output.AvailableBuffer(), f.sum), f.size))
	}
}

// A codec makes blocks. It writes to a bytes.Buffer, so none of its methods fails.
//
// A fresh one refers to nothing that came before it. For zstd that includes the three recent offsets,
// which this level of the library uses only once the same block has set them. A test holds it to that.
type codec struct {
	blockWriter
	pool   *sync.Pool
	output blockOutput
}

type blockWriter interface {
	io.WriteCloser
	Flush() error
	Reset(io.Writer)
}

var gzipCodecs, zstdCodecs sync.Pool

// getCodec returns a fresh codec, which the caller must release.
func getCodec(gzip bool, output *bytes.Buffer) *codec {
	pool := &zstdCodecs
	if gzip {
		pool = &gzipCodecs
	}
	c, ok := pool.Get().(*codec)
	if !ok {
		c = &codec{blockWriter: newBlockWriter(gzip), pool: pool}
	}
	c.output = blockOutput{to: output, headerDue: !gzip}
	c.Reset(&c.output)
	return c
}

func (c *codec) release() {
	c.output.to = nil
	c.pool.Put(c)
}

func newBlockWriter(gzip bool) (w blockWriter) {
	var err error
	if gzip {
		w, err = flate.NewWriter(nil, gzipLevel)
	} else {
		w, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<zstdWindowLog),
			zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true), zstd.WithZeroFrames(true), zstd.WithEncoderCRC(false))
	}
	if err != nil {
		panic(err) // the options are constants
	}
	return w
}

// A blockOutput leaves out the header that the zstd library puts in its first write.
type blockOutput struct {
	to        *bytes.Buffer
	headerDue bool
}

func (o *blockOutput) Write(p []byte) (int, error) {
	blocks := p
	if o.headerDue {
		var header zstd.Header
		if err := header.Decode(p); err != nil {
			panic(err) // the library writes its header whole
		}
		blocks, o.headerDue = p[header.HeaderSize:], false
	}
	o.to.Write(blocks)
	return len(p), nil
}
