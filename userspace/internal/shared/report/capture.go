package report

import "time"

// Sample is a packet that XDP dropped or, if Observed, would have dropped.
type Sample struct {
	Time      time.Time `json:"time"`
	Interface string    `json:"interface"`
	Reason    string    `json:"reason"`
	Observed  bool      `json:"observed"`
	Length    int       `json:"length"` // of the whole Ethernet frame
	Data      []byte    `json:"data"`   // the frame's start
}

// Capture is a stream of samples, for one goroutine, which must close it.
type Capture interface {
	// Next waits for a sample. It fails once the capture's context has ended.
	Next() (Sample, error)
	Close() error
}
