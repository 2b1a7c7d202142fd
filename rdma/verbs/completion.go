package verbs

import "strconv"

// Completion reports the end of one request.
type Completion struct {
	ID           uint64
	Op           Op
	Status       Status
	Length       int // bytes moved; 0 after a failure
	Immediate    uint32
	HasImmediate bool
	QueuePair    uint32 // see [QueuePair.Number]
}

// Err returns the status as an error, or nil for success. After a failure the
// queue pair is of no more use, and its other requests end with [StatusFlushed].
func (c Completion) Err() error {
	if c.Status == StatusSuccess {
		return nil
	}
	return c.Status
}

// Status is how a request ended: an ibv_wc_status.
type Status int32

const (
	StatusSuccess         Status = 0
	StatusLocalLength     Status = 1
	StatusLocalOperation  Status = 2
	StatusLocalProtection Status = 4
	StatusFlushed         Status = 5
	StatusRemoteInvalid   Status = 9
	StatusRemoteAccess    Status = 10
	StatusRemoteOperation Status = 11
	StatusRetryExceeded   Status = 12
)

var statusTexts = map[Status]string{
	StatusSuccess:         "success",
	StatusLocalLength:     "the message does not fit the receive",
	StatusLocalOperation:  "the device could not carry out the request",
	StatusLocalProtection: "the local memory may not be used",
	StatusFlushed:         "the connection ended first",
	StatusRemoteInvalid:   "the peer found the request invalid",
	StatusRemoteAccess:    "the peer's memory may not be used",
	StatusRemoteOperation: "the peer could not carry out the request",
	StatusRetryExceeded:   "the peer does not answer",
}

func (s Status) Error() string {
	if text, ok := statusTexts[s]; ok {
		return "RDMA completion: " + text
	}
	return "RDMA completion: status " + strconv.Itoa(int(s))
}
