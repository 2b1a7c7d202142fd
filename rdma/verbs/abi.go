package verbs

// rdma-core's structures on 64-bit Linux, with the fields that are used. Those that
// only C allocates stop at the last such field. A test compares them with the headers.

type ibvDevice struct {
	_    [24]byte
	name [64]byte
}

type ibvContext struct {
	device      uintptr
	_           [11]uintptr
	pollCQ      uintptr
	reqNotifyCQ uintptr
	_           [7]uintptr
	postSRQRecv uintptr
	_           [4]uintptr
	postSend    uintptr
	postRecv    uintptr
	_           [44]byte
	asyncFD     int32
}

type ibvDeviceAttr struct {
	_         [80]byte
	maxMRSize uint64
	_         [24]byte
	maxQPWR   int32
	_         int32
	maxSGE    int32
	_         [2]int32
	maxCQE    int32
	_         [7]int32
	atomicCap int32
	_         [60]byte
}

type ibvAsyncEvent struct {
	element   uintptr
	eventType int32
}

type ibvMR struct {
	_    [36]byte
	lkey uint32
	rkey uint32
}

type ibvCompChannel struct {
	_  uintptr
	fd int32
}

type ibvWC struct {
	wrID    uint64
	status  Status
	opcode  int32
	_       uint32
	byteLen uint32
	immData [4]byte
	qpNum   uint32
	_       uint32
	wcFlags uint32
	_       [8]byte
}

type ibvSRQInitAttr struct {
	_      uintptr
	maxWR  uint32
	maxSGE uint32
	_      uint32
}

type ibvQPInitAttr struct {
	_             uintptr
	sendCQ        uintptr
	recvCQ        uintptr
	srq           uintptr
	maxSendWR     uint32
	maxRecvWR     uint32
	maxSendSGE    uint32
	maxRecvSGE    uint32
	maxInlineData uint32
	qpType        int32
	_             int32
}

type ibvQP struct {
	_     [52]byte
	qpNum uint32
}

type ibvSGE struct {
	addr   uint64
	length uint32
	lkey   uint32
}

// ibvRecvWR is also how a send request begins.
type ibvRecvWR struct {
	wrID   uint64
	next   uintptr
	sgList uintptr
	numSGE int32
	opcode int32 // padding in a receive
}

type ibvSendWR struct {
	ibvRecvWR
	sendFlags  uint32
	immData    [4]byte
	remoteAddr uint64
	compareAdd uint64 // a read or a write has its key here, in the low half
	swap       uint64
	atomicRkey uint32
	_          [60]byte
}

type rdmaEventChannel struct{ fd int32 }

type rdmaCMID struct {
	verbs   uintptr
	_       [2]uintptr
	qp      uintptr
	srcAddr sockaddr
	dstAddr sockaddr
}

type rdmaConnParam struct {
	privateData        uintptr
	privateDataLen     uint8
	responderResources uint8
	initiatorDepth     uint8
	_                  uint8
	retryCount         uint8
	rnrRetryCount      uint8
	_                  [10]byte
}

type rdmaCMEvent struct {
	id     uintptr
	_      uintptr
	event  int32
	status int32
	conn   rdmaConnParam
}

const (
	ibvAccessLocalWrite = 1
	ibvQPTypeRC         = 2

	ibvSendFence    = 1
	ibvSendSignaled = 2
	ibvSendInline   = 8

	ibvWCRecvRDMAWithImm = 129
	ibvWCWithImm         = 2

	ibvEventCQErr       = 0
	ibvEventQPFatal     = 1
	ibvEventQPReqErr    = 2
	ibvEventQPAccessErr = 3
	ibvEventDeviceFatal = 8

	rdmaPortSpaceTCP = 0x106
	rdmaMaxDepth     = 0xff // as many reads and atomics in flight as both devices allow

	cmAddrResolved    = 0
	cmAddrError       = 1
	cmRouteResolved   = 2
	cmRouteError      = 3
	cmConnectRequest  = 4
	cmConnectResponse = 5
	cmConnectError    = 6
	cmUnreachable     = 7
	cmRejected        = 8
	cmEstablished     = 9
	cmDisconnected    = 10
	cmDeviceRemoval   = 11
)
