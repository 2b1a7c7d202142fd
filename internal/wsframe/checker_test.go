package wsframe

import (
	"bytes"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"
)

// The parts of a frame's first byte.
const (
	more, text, data, closing, ping, pong = 0x0, 0x1, 0x2, 0x8, 0x9, 0xa
	fin, rsv1, rsv2                       = 0x80, 0x40, 0x20
)

// frame is encoded by package ws, which checks nothing.
func frame(first byte, payload string, masked bool) []byte {
	f := ws.NewFrame(ws.OpCode(first&0x0f), first&fin != 0, []byte(payload))
	f.Header.Rsv = first >> 4 & 7
	if masked {
		f = ws.MaskFrameInPlaceWith(f, [4]byte{1, 2, 3, 4})
	}
	return ws.MustCompileFrame(f)
}

func sent(first byte, payload string) []byte { return frame(first, payload, true) }
func filler(size int) string                 { return string(bytes.Repeat([]byte("x"), size)) }
func times(n int, frame []byte) [][]byte     { return slices.Repeat([][]byte{frame}, n) }

// judge returns the code that the last frame earns, or 0. All others must pass.
func judge(t *testing.T, c *Checker, frames ...[]byte) ws.StatusCode {
	t.Helper()
	for i, f := range frames {
		if _, breach := c.Check(f[:HeadSize(f)]); breach != nil {
			if i < len(frames)-1 {
				t.Fatalf("frame %d was refused: %+v", i, breach)
			}
			return breach.Code
		}
	}
	return 0
}

func TestEachBreachHasItsCode(t *testing.T) {
	for _, c := range []struct {
		name, extensions string
		want             ws.StatusCode
		frames           [][]byte
	}{
		{"fragments round a ping", "", 0, [][]byte{sent(text, "a"), sent(fin|ping, filler(125)), sent(fin|more, "b")}},
		{"no mask", "", 1002, [][]byte{frame(fin|text, "a", false)}},
		{"unknown data opcode", "", 1002, [][]byte{sent(fin|3, "")}},
		{"unknown control opcode", "", 1002, [][]byte{sent(fin|0xb, "")}},
		{"stray continuation", "", 1002, [][]byte{sent(fin|more, "a")}},
		{"message within a message", "", 1002, [][]byte{sent(text, "a"), sent(fin|text, "b")}},
		{"fragmented ping", "", 1002, [][]byte{sent(ping, "")}},
		{"long ping", "", 1002, [][]byte{sent(fin|ping, filler(126))}},
		{"padded length", "", 1002, [][]byte{[]byte("\x82\xfe\x00\x01maskx")}},
		{"padded ping", "", 1002, [][]byte{[]byte("\x89\xfe\x00\x01maskx")}},
		{"negative length", "", 1002, [][]byte{[]byte("\x82\xff\x80\x00\x00\x00\x00\x00\x00\x00mask")}},
		{"reserved bit", "", 1002, [][]byte{sent(fin|rsv1|text, "a")}},
		{"deflate", "Permessage-Deflate; x=1", 0, [][]byte{sent(rsv1|text, "a"), sent(fin|more, "b")}},
		{"deflate on a continuation", "permessage-deflate", 1002, [][]byte{sent(text, "a"), sent(fin|rsv1|more, "b")}},
		{"deflate on a ping", "permessage-deflate", 1002, [][]byte{sent(fin|rsv1|ping, "")}},
		{"a bit that is not deflate's", "permessage-deflate", 1002, [][]byte{sent(fin|rsv2|text, "")}},
		{"unknown extension", "permessage-deflate, other", 0, [][]byte{sent(fin|rsv2|text, "")}},
		{"messages at the limit", "", 0, times(2, sent(fin|data, filler(200)))},
		{"large frame", "", 1009, [][]byte{sent(fin|data, filler(201))}},
		{"large in sum", "", 1009, [][]byte{sent(data, filler(200)), sent(fin|more, "x")}},
		{"sum that overflows", "", 1009, [][]byte{sent(data, "x"), []byte("\x80\xff\x7f\xff\xff\xff\xff\xff\xff\xffmask")}},
		{"empty close", "", 0, [][]byte{sent(fin|closing, "")}},
		{"half a close code", "", 1002, [][]byte{sent(fin|closing, "\x03")}},
		{"bad close reason", "", 1007, [][]byte{sent(fin|closing, "\x03\xe8\xff")}},
	} {
		t.Run(c.name, func(t *testing.T) {
			checker := Checker{Rules: Rules{FromClient: true, MaxMessage: 200}}
			checker.AllowExtensions([]byte(c.extensions))
			if got := judge(t, &checker, c.frames...); got != c.want {
				t.Errorf("got %d, want %d", got, c.want)
			}
		})
	}
}

func TestOnlyRegisteredAndPrivateCloseCodesPass(t *testing.T) {
	for want, codes := range map[ws.StatusCode][]ws.StatusCode{
		0:    {1000, 1003, 1007, 1012, 1014, 3000, 4999},
		1002: {0, 999, 1004, 1005, 1006, 1015, 2999, 5000},
	} {
		for _, code := range codes {
			if got := judge(t, new(Checker), Append(nil, ws.OpClose, ClosePayload(code, "é"), false)); got != want {
				t.Errorf("code %d earns %d", code, got)
			}
		}
	}
}

func TestRatesAdmitABurstAndRefill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			frame  []byte
			burst  int
			period time.Duration
		}{
			{sent(fin|text, "a"), 10, time.Second},
			{sent(fin|ping, ""), idleFrameBurst, idleFramePeriod},
			{sent(fin|pong, ""), idleFrameBurst, idleFramePeriod},
			{sent(more, ""), idleFrameBurst, idleFramePeriod},
		} {
			checker := Checker{Rules: Rules{FromClient: true, Messages: 10, Period: time.Second}, fragmented: c.frame[0] == more}
			exempt := checker
			exempt.Unmetered = true
			if got := judge(t, &exempt, times(2*c.burst, c.frame)...); got != 0 {
				t.Errorf("an exempt client's %x earns %d", c.frame, got)
			}
			for _, admitted := range []int{c.burst, c.burst / 2} {
				if got := judge(t, &checker, times(admitted+1, c.frame)...); got != 1008 {
					t.Errorf("after %d of %x, one more earns %d", admitted, c.frame, got)
				}
				time.Sleep(c.period / 2)
			}
		}
	})
}

func TestAppendedFramesAreReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		payload := []byte(filler(rapid.SampledFrom([]int{0, 1, 125, 126, 65535, 65536}).Draw(t, "size")))
		masked := rapid.Bool().Draw(t, "masked")
		wire := Append([]byte("kept"), ws.OpBinary, payload, masked)
		f, err := readFrame(bytes.NewReader(bytes.TrimPrefix(wire, []byte("kept"))))
		ws.Cipher(f.Payload, f.Header.Mask, 0)
		if err != nil || f.Header.Masked != masked || !bytes.Equal(f.Payload, payload) || HeadSize(wire[4:]) != len(wire)-4-len(payload) {
			t.Fatalf("got %+v, %v", f.Header, err)
		}
	})
}
