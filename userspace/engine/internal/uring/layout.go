package uring

// What we use of linux/io_uring.h.
const (
	setupSubmitAll          = 1 << 7
	setupCooperativeTaskRun = 1 << 8
	enterGetEvents          = 1 << 0

	offsetRings       = 0
	offsetSubmissions = 0x10000000

	opcodeSend    = 26
	opcodeReceive = 27
)

// parameters is struct io_uring_params.
type parameters struct {
	submissions, completions, flags uint32
	_                               [7]uint32
	submit                          struct {
		_     uint32
		tail  uint32
		_     [4]uint32
		array uint32
		_     [3]uint32
	}
	result struct {
		head, tail uint32
		_          [3]uint32
		entries    uint32
		_          [4]uint32
	}
}

// submission is struct io_uring_sqe. The blank fields stay zero.
type submission struct {
	opcode       uint8
	_            [3]uint8
	descriptor   int32
	_            uint64
	address      uint64
	length       uint32
	messageFlags uint32
	userData     uint64
	_            [3]uint64
}

// completion is struct io_uring_cqe.
type completion struct {
	userData uint64
	result   int32
	_        uint32
}
