package loader

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

const (
	// SampleBytes is the most that a Sample holds of its frame.
	SampleBytes = len(xdpSample{}.Data)

	// The program takes 1,000 samples a second at most.
	grantCredits = 250
	grantPeriod  = 250 * time.Millisecond
)

var (
	// ErrNotFiltering means that there is no program to capture from, or no longer.
	ErrNotFiltering = errors.New("no interface is filtered, so there are no drops to capture")
	errCapturing    = errors.New("another capture is running, and there can be only one: stop it first")
)

// Sample is a packet that was dropped or, if Observed, would have been.
type Sample struct {
	Time      time.Time
	Interface string
	Reason    string
	Observed  bool
	Length    int    // of the whole frame
	Data      []byte // the frame's start, with a blank Ethernet header if the interface has none
}

// Capture reads samples, for one goroutine. It outlives Apply, and owns its
// descriptors until Close. The program samples only while Next keeps being called.
type Capture struct {
	open    func(name string) (*ebpf.Map, error) // a map of the program that runs now
	release func()                               // admits the next Capture

	reasons   uint64
	started   bootClock
	nextGrant time.Time
	ring      *ebpf.Map
	reader    *ringbuf.Reader
	names     map[uint32]string // of interfaces
}

// Capture starts sampling the drops for one of DropReasons, or for all if reason is empty.
func (d *Datapath) Capture(reason string) (*Capture, error) {
	if d.pins != nil {
		return CapturePinned(d.pins.root, reason)
	}
	if !d.capturing.CompareAndSwap(false, true) {
		return nil, errCapturing
	}
	return startCapture(reason, d.cloneMap, func() { d.capturing.Store(false) })
}

func (d *Datapath) cloneMap(name string) (*ebpf.Map, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.usable() != nil {
		return nil, ErrNotFiltering
	}
	return d.current.maps[name].Clone()
}

// CapturePinned is Capture for what is pinned in dir. It leaves dir free for Open.
func CapturePinned(dir, reason string) (*Capture, error) {
	lock, err := os.Open(filepath.Join(dir, linksDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotFiltering
	} else if err != nil {
		return nil, fmt.Errorf("%w; capturing needs root", err)
	}
	release := func() {
		_ = unix.Flock(int(lock.Fd()), unix.LOCK_UN) // as in pinDir.unlock
		lock.Close()
	}
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		lock.Close()
		return nil, errCapturing
	}
	return startCapture(reason, func(name string) (*ebpf.Map, error) {
		m, err := openPinnedMap(dir, name)
		if errors.Is(err, fs.ErrNotExist) { // a switch may have taken the directory from under us
			m, err = openPinnedMap(dir, name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil, ErrNotFiltering
		}
		return m, err
	}, release)
}

func openPinnedMap(dir, name string) (*ebpf.Map, error) {
	layout, err := os.Readlink(filepath.Join(dir, currentDir, "layout"))
	if err != nil {
		return nil, err
	}
	if layout != layoutVersion {
		return nil, ErrOutdated
	}
	return ebpf.LoadPinnedMap(filepath.Join(dir, currentDir, name), nil)
}

func startCapture(reason string, open func(string) (*ebpf.Map, error), release func()) (*Capture, error) {
	c := &Capture{open: open, release: release, names: map[uint32]string{}}
	if err := c.start(reason); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Capture) start(reason string) (err error) {
	for number, name := range dropNames {
		if reason == "" || reason == name {
			c.reasons |= 1 << number
		}
	}
	if c.reasons == 0 {
		return fmt.Errorf("%q is not a reason for a drop", reason)
	}
	if c.started, err = readBootClock(); err != nil {
		return err
	}
	if c.ring, err = c.open(xdpMapSamples); err != nil {
		return err
	}
	if c.reader, err = ringbuf.NewReader(c.ring); err != nil {
		return err
	}
	return c.grant(grantCredits)
}

// grant replaces the program's credits. It fails once the program writes to another ring.
func (c *Capture) grant(credits int64) error {
	ring, err := c.open(xdpMapSamples)
	if err != nil {
		return err
	}
	defer ring.Close()
	ours, ourErr := c.ring.Info()
	theirs, theirErr := ring.Info()
	if err := errors.Join(ourErr, theirErr); err != nil {
		return err
	}
	ourID, _ := ours.ID()
	if theirID, _ := theirs.ID(); theirID != ourID {
		return errors.New("the XDP program was removed and loaded anew: start the capture again")
	}
	sampling, err := c.open(xdpMapSampling)
	if err != nil {
		return err
	}
	defer sampling.Close()
	c.nextGrant = time.Now().Add(grantPeriod)
	return sampling.Put(uint32(0), xdpSampling{Credits: credits, Reasons: c.reasons})
}

// Next waits for a sample. Once ctx has ended, it returns those already taken,
// and then the context's error.
func (c *Capture) Next(ctx context.Context) (Sample, error) {
	for {
		if ctx.Err() != nil && c.reader.AvailableBytes() == 0 {
			return Sample{}, ctx.Err()
		}
		if ctx.Err() == nil && !time.Now().Before(c.nextGrant) {
			if err := c.grant(grantCredits); err != nil {
				return Sample{}, err
			}
		}
		c.reader.SetDeadline(c.nextGrant)
		record, err := c.reader.Read()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		}
		var raw xdpSample
		if err == nil {
			_, err = binary.Decode(record.RawSample, binary.NativeEndian, &raw)
		}
		if err != nil {
			return Sample{}, fmt.Errorf("read a sample: %w", err)
		}
		if raw.Time >= c.started.sinceBoot { // or an earlier reader left it behind
			return c.describe(&raw), nil
		}
	}
}

func (c *Capture) describe(raw *xdpSample) Sample {
	if _, known := c.names[raw.Interface]; !known {
		c.names[raw.Interface] = strconv.Itoa(int(raw.Interface))
		if nic, err := net.InterfaceByIndex(int(raw.Interface)); err == nil {
			c.names[raw.Interface] = nic.Name
		}
	}
	data, length := raw.Data[:], int(raw.Length)
	if raw.Unframed { // tcpdump reads no file whose interfaces differ in their framing
		header := blankEthernetHeader(data)
		data, length = append(header, data...), length+len(header)
	}
	return Sample{
		Time:      c.started.now.Add(time.Duration(raw.Time - c.started.sinceBoot)),
		Interface: c.names[raw.Interface],
		Reason:    dropNames[raw.Reason],
		Observed:  raw.Observed,
		Length:    length,
		Data:      data[:min(length, SampleBytes)],
	}
}

// Close stops the sampling. Call it once.
func (c *Capture) Close() (err error) {
	defer c.release()
	if c.reader != nil {
		_ = c.grant(0) // credits that cannot be taken back run out
		err = c.reader.Close()
	}
	return errors.Join(err, c.ring.Close())
}
