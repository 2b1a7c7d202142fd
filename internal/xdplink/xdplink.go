// Package xdplink makes it safe for an XDP link to leave a veth.
package xdplink

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// membarrierGlobal returns after a grace period of RCU, and so after every XDP program that was running.
const membarrierGlobal = 1

// Quiesce comes before a link is detached or released. A veth with GRO on forgets its queues' device without
// waiting for the packets that are in the program, and the kernel panics if the program then asks for its
// interface. So one that asks nothing takes over first. A failure only leaves that rare race open.
func Quiesce(attached link.Link) {
	const xdpPass = 2
	pass, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "cutwater_pass", Type: ebpf.XDP, AttachType: ebpf.AttachXDP, Flags: unix.BPF_F_XDP_HAS_FRAGS,
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, xdpPass), asm.Return()},
	})
	if err != nil {
		return
	}
	defer pass.Close()
	if attached.Update(pass) == nil {
		_, _, _ = unix.Syscall(unix.SYS_MEMBARRIER, membarrierGlobal, 0, 0)
	}
}
