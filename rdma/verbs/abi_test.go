//go:build !vm

package verbs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

// layouts gives the C name of each named field, in order. C only allocates the partial ones.
var layouts = []struct {
	value   any
	name    string
	partial bool
	fields  string
}{
	{ibvDevice{}, "ibv_device", true, "name"},
	{ibvContext{}, "ibv_context", true, "device ops.poll_cq ops.req_notify_cq ops.post_srq_recv ops.post_send ops.post_recv async_fd"},
	{ibvDeviceAttr{}, "ibv_device_attr", false, "max_mr_size max_qp_wr max_sge max_cqe atomic_cap"},
	{ibvAsyncEvent{}, "ibv_async_event", false, "element event_type"},
	{ibvMR{}, "ibv_mr", true, "lkey rkey"},
	{ibvCompChannel{}, "ibv_comp_channel", true, "fd"},
	{ibvWC{}, "ibv_wc", false, "wr_id status opcode byte_len imm_data qp_num wc_flags"},
	{ibvSRQInitAttr{}, "ibv_srq_init_attr", false, "attr.max_wr attr.max_sge"},
	{ibvQPInitAttr{}, "ibv_qp_init_attr", false, "send_cq recv_cq srq cap.max_send_wr cap.max_recv_wr cap.max_send_sge cap.max_recv_sge cap.max_inline_data qp_type"},
	{ibvQP{}, "ibv_qp", true, "qp_num"},
	{ibvSGE{}, "ibv_sge", false, "addr length lkey"},
	{ibvRecvWR{}, "ibv_recv_wr", false, "wr_id next sg_list num_sge"},
	{ibvSendWR{}, "ibv_send_wr", false, "wr_id next sg_list num_sge opcode send_flags imm_data wr.atomic.remote_addr wr.atomic.compare_add wr.atomic.swap wr.atomic.rkey"},
	{rdmaEventChannel{}, "rdma_event_channel", true, "fd"},
	{rdmaCMID{}, "rdma_cm_id", true, "verbs qp route.addr.src_storage route.addr.dst_storage"},
	{rdmaConnParam{}, "rdma_conn_param", false, "private_data private_data_len responder_resources initiator_depth retry_count rnr_retry_count"},
	{rdmaCMEvent{}, "rdma_cm_event", true, "id event status param.conn"},
}

var constants = map[string]int{
	"offsetof(struct ibv_send_wr, wr.rdma.remote_addr) - offsetof(struct ibv_send_wr, wr.atomic.remote_addr)": 0,
	"offsetof(struct ibv_send_wr, wr.rdma.rkey) - offsetof(struct ibv_send_wr, wr.atomic.compare_add)":        0,

	"IBV_ACCESS_LOCAL_WRITE": ibvAccessLocalWrite, "IBV_ACCESS_REMOTE_WRITE": int(RemoteWrite),
	"IBV_ACCESS_REMOTE_READ": int(RemoteRead), "IBV_ACCESS_REMOTE_ATOMIC": int(RemoteAtomic),
	"IBV_QPT_RC": ibvQPTypeRC, "RDMA_PS_TCP": rdmaPortSpaceTCP,
	"RDMA_MAX_RESP_RES": rdmaMaxDepth, "RDMA_MAX_INIT_DEPTH": rdmaMaxDepth,
	"IBV_SEND_FENCE": ibvSendFence, "IBV_SEND_SIGNALED": ibvSendSignaled, "IBV_SEND_INLINE": ibvSendInline,
	"IBV_WC_RECV_RDMA_WITH_IMM": ibvWCRecvRDMAWithImm, "IBV_WC_WITH_IMM": ibvWCWithImm,

	"IBV_WR_SEND": int(ops[OpSend].opcode), "IBV_WR_SEND_WITH_IMM": int(ops[OpSendImmediate].opcode),
	"IBV_WR_RDMA_WRITE": int(ops[OpWrite].opcode), "IBV_WR_RDMA_WRITE_WITH_IMM": int(ops[OpWriteImmediate].opcode),
	"IBV_WR_RDMA_READ": int(ops[OpRead].opcode), "IBV_WR_ATOMIC_CMP_AND_SWP": int(ops[OpCompareAndSwap].opcode),
	"IBV_WR_ATOMIC_FETCH_AND_ADD": int(ops[OpFetchAndAdd].opcode),

	"IBV_WC_SUCCESS": int(StatusSuccess), "IBV_WC_LOC_LEN_ERR": int(StatusLocalLength),
	"IBV_WC_LOC_QP_OP_ERR": int(StatusLocalOperation), "IBV_WC_LOC_PROT_ERR": int(StatusLocalProtection),
	"IBV_WC_WR_FLUSH_ERR": int(StatusFlushed), "IBV_WC_REM_INV_REQ_ERR": int(StatusRemoteInvalid),
	"IBV_WC_REM_ACCESS_ERR": int(StatusRemoteAccess), "IBV_WC_REM_OP_ERR": int(StatusRemoteOperation),
	"IBV_WC_RETRY_EXC_ERR": int(StatusRetryExceeded),

	"IBV_EVENT_CQ_ERR": ibvEventCQErr, "IBV_EVENT_QP_FATAL": ibvEventQPFatal, "IBV_EVENT_QP_REQ_ERR": ibvEventQPReqErr,
	"IBV_EVENT_QP_ACCESS_ERR": ibvEventQPAccessErr, "IBV_EVENT_DEVICE_FATAL": ibvEventDeviceFatal,

	"RDMA_CM_EVENT_ADDR_RESOLVED": cmAddrResolved, "RDMA_CM_EVENT_ADDR_ERROR": cmAddrError,
	"RDMA_CM_EVENT_ROUTE_RESOLVED": cmRouteResolved, "RDMA_CM_EVENT_ROUTE_ERROR": cmRouteError,
	"RDMA_CM_EVENT_CONNECT_REQUEST": cmConnectRequest, "RDMA_CM_EVENT_CONNECT_ERROR": cmConnectError,
	"RDMA_CM_EVENT_UNREACHABLE": cmUnreachable, "RDMA_CM_EVENT_REJECTED": cmRejected,
	"RDMA_CM_EVENT_ESTABLISHED": cmEstablished, "RDMA_CM_EVENT_DISCONNECTED": cmDisconnected,
	"RDMA_CM_EVENT_DEVICE_REMOVAL": cmDeviceRemoval, "RDMA_CM_EVENT_CONNECT_RESPONSE": cmConnectResponse,
}

func TestLayoutsAndConstantsMatchTheHeaders(t *testing.T) {
	compiler := testhost.RequireProgram(t, "gcc")
	if unix.Access("/usr/include/rdma/rdma_cma.h", unix.R_OK) != nil {
		testhost.Skip(t, "needs librdmacm-dev")
	}
	var source strings.Builder
	source.WriteString("#include <stddef.h>\n#include <rdma/rdma_cma.h>\n")
	assert := func(value any, format string, arguments ...any) {
		claim := fmt.Sprintf(format, arguments...) + fmt.Sprint(" == ", value)
		fmt.Fprintf(&source, "_Static_assert(%s, %q);\n", claim, claim)
	}
	for _, layout := range layouts {
		structure := reflect.TypeOf(layout.value)
		if !layout.partial {
			assert(structure.Size(), "sizeof(struct %s)", layout.name)
		}
		fields := namedFields(structure)
		for i, name := range strings.Fields(layout.fields) {
			assert(fields[i].Offset, "offsetof(struct %s, %s)", layout.name, name)
			assert(fields[i].Type.Size(), "sizeof(((struct %s *)0)->%s)", layout.name, name)
		}
	}
	for name, value := range constants {
		assert(value, "%s", name)
	}
	path := filepath.Join(t.TempDir(), "layouts.c")
	must.Succeed(t, os.WriteFile(path, []byte(source.String()), 0o600))
	if output, err := exec.CommandContext(t.Context(), compiler, "-fsyntax-only", path).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// namedFields flattens an embedded structure, which must come first.
func namedFields(structure reflect.Type) (fields []reflect.StructField) {
	for _, field := range reflect.VisibleFields(structure) {
		if field.Name != "_" && !field.Anonymous {
			fields = append(fields, field)
		}
	}
	return fields
}
