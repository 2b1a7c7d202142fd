package ipc

import (
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// InquiryTime is how long an explanation may wait for the disk or for its turn at matching.
const InquiryTime = 5 * time.Second

// An Inquiry asks what a request would meet.
type Inquiry struct {
	Listener      string // its name
	Remote, Local netip.AddrPort
	Secure        bool
	ServerName    string
	// Head is the request as HTTP/1.1 spells it, up to and with the empty line.
	Head string
}

// An Explanation answers an Inquiry. Its notes are for report.Why.
type Explanation struct {
	Request report.Request `json:"request"`
	Notes   []string       `json:"notes"`
}
