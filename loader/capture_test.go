package loader

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

func (r rig) capture(t *testing.T, reason string) *Capture {
	c, err := r.Capture(reason)
	return keep(t, c, err)
}

// taken returns the samples that wait, and grants no more.
func taken(t *testing.T, c *Capture) (samples []Sample) {
	t.Helper()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for {
		sample, err := c.Next(ended)
		if errors.Is(err, context.Canceled) {
			return samples
		}
		must.Succeed(t, err)
		samples = append(samples, sample)
	}
}

// repeat does without RunOptions.Repeat, which starts again after a signal and so counts some twice.
func (r rig) repeat(t *testing.T, frame []byte, times uint32) {
	for range times {
		_, err := r.current.program.Run(&ebpf.RunOptions{Data: frame})
		must.Succeed(t, err)
	}
}

func bannedRig(t *testing.T, dir string) (r rig, banned []byte) {
	r = openRig(t, testhost.NewHost(t), dir)
	must.Succeed(t, r.SetBans(hostBans(testhost.Client4)))
	return r, synFrom(testhost.Client4, 80)
}

func TestCaptureSamplesTheDropsForItsReasonAcrossAReload(t *testing.T) {
	r, banned := bannedRig(t, "")
	long := append(bytes.Clone(banned), make([]byte, 1000)...)
	r.expect(t, "before the capture", banned, "ban")
	start := time.Now()
	c := r.capture(t, "ban")
	r.expect(t, "another reason", banned[:20], "truncated")
	r.expect(t, "a pass", synFrom(testhost.Bystander4, 80), "default")
	r.expect(t, "short", banned, "ban")
	must.Succeed(t, r.apply(Policy{MaxBans: 7}))
	r.expect(t, "long", long, "ban")

	samples := taken(t, c)
	if len(samples) != 2 {
		t.Fatalf("%d samples, want 2", len(samples))
	}
	for i, frame := range [][]byte{banned, long} {
		got := samples[i]
		if got.Reason != "ban" || got.Observed || got.Interface != "lo" || got.Length != len(frame) ||
			!bytes.Equal(got.Data, frame[:min(len(frame), SampleBytes)]) || got.Time.Sub(start).Abs() > must.Patience {
			t.Errorf("sample %d is %+v", i, got)
		}
	}
}

func TestSamplingStopsUntilTheReaderAsksAgain(t *testing.T) {
	r, banned := bannedRig(t, "")
	c := r.capture(t, "")
	r.repeat(t, banned, 10*grantCredits)
	if got := len(taken(t, c)); got != grantCredits {
		t.Fatalf("%d samples of a flood, want %d", got, grantCredits)
	}
	r.repeat(t, banned, 1)
	if got := len(taken(t, c)); got != 0 {
		t.Fatalf("%d samples for a reader that has stopped", got)
	}
	must.Eventually(t, "reading renews the sampling", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		r.repeat(t, banned, 1)
		_, err := c.Next(ctx)
		return err == nil
	})
}

func TestCapturesTakeTurnsAndInheritNothing(t *testing.T) {
	for name, dir := range map[string]string{"unpinned": "", "pinned": testhost.PinDir(t)} {
		t.Run(name, func(t *testing.T) {
			r, banned := bannedRig(t, dir)
			r.mustAttach(t, "lo", Generic)
			first, err := r.Capture("")
			must.Succeed(t, err)
			if _, err := r.Capture(""); !errors.Is(err, errCapturing) {
				t.Errorf("a second capture: %v", err)
			}
			r.repeat(t, banned, 3)
			must.Succeed(t, first.Close())
			if got := len(taken(t, r.capture(t, ""))); got != 0 {
				t.Errorf("%d samples from before the start", got)
			}
		})
	}
}

func TestCaptureFromPinsOutlivesARestartAndEndsWithThem(t *testing.T) {
	s := newSite(t)
	must.Succeed(t, s.SetBans(hostBans(ipv4.client)))
	must.Succeed(t, s.Close())
	c, err := CapturePinned(s.dir, "")
	keep(t, c, err)
	s.open(t)
	must.Succeed(t, s.apply(Policy{}))
	newFlow(t, s.network, ipv4).expectFiltered(t)

	ctx, cancel := context.WithTimeout(t.Context(), must.Patience)
	defer cancel()
	if sample, err := c.Next(ctx); err != nil || !bytes.HasSuffix(sample.Data, []byte("banned")) {
		t.Fatalf("got %+v, %v", sample, err)
	}
	must.Succeed(t, s.host.Do(s.DetachAll))
	if _, err := c.Next(ctx); !errors.Is(err, ErrNotFiltering) {
		t.Errorf("after the pins have gone: %v", err)
	}
}

func TestObservedMatchesAreSampledAndMarked(t *testing.T) {
	r, banned := bannedRig(t, "")
	must.Succeed(t, r.apply(Policy{ObserveBans: true, Rules: []Rule{{Name: "rest", Drop: true}}}))
	c := r.capture(t, "")
	r.repeat(t, banned, 1)
	got := taken(t, c)
	if len(got) != 2 || got[0].Reason != "ban" || !got[0].Observed || got[1].Reason != "rule" || got[1].Observed {
		t.Errorf("got %+v, want an observed ban and then a rule", got)
	}
}
