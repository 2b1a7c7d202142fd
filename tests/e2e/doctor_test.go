package e2e_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

type checkup struct{ Name, Interface, Result, Detail, Fix string }

// diagnose runs doctor, and checks its exit status and that all but a good result has a fix.
func diagnose(t *testing.T, appliance *rig.Appliance, status int, arguments ...string) map[string]checkup {
	t.Helper()
	result := appliance.Try(append([]string{"doctor", "--json"}, arguments...)...)
	var answer struct{ Checks []checkup }
	if err := json.Unmarshal([]byte(result.Stdout), &answer); err != nil || result.Status != status {
		t.Fatalf("want status %d and JSON (%v) from %v", status, err, result)
	}
	checks := map[string]checkup{}
	for _, check := range answer.Checks {
		if checks[check.Name] = check; (check.Fix == "") != (check.Result == "ok") {
			t.Errorf("the result and the fix do not agree: %+v", check)
		}
	}
	return checks
}

func wantChecks(t *testing.T, checks map[string]checkup, result string, names ...string) {
	t.Helper()
	for _, name := range names {
		if checks[name].Result != result {
			t.Errorf("%s is %+v, want %s", name, checks[name], result)
		}
	}
}

func TestDoctorsFixesMendWhatItFindsAndItChangesNothing(t *testing.T) {
	t.Parallel()
	testhost.RequireProgram(t, "ethtool")
	host := newEdge(t, ipv4).server
	appliance := host.Install()
	host.Script(`sysctl -w net.ipv4.tcp_syncookies=0 net.ipv4.tcp_timestamps=0 net.core.somaxconn=128 net.ipv4.ip_local_port_range='40000 40100'
		sysctl -w net.netfilter.nf_conntrack_tcp_loose=0; ethtool -K lab0 gro off; ip link set lab0 down`)
	wrong := []string{
		"net.ipv4.tcp_syncookies", "net.ipv4.tcp_timestamps", "net.core.somaxconn", "net.ipv4.ip_local_port_range",
		"net.netfilter.nf_conntrack_tcp_loose", "offloads", "interface",
	}
	diagnose(t, appliance, 0, "lab0")
	checks := diagnose(t, appliance, 0, "lab0")
	wantChecks(t, checks, "warning", wrong...)
	wantChecks(t, checks, "ok", "capabilities", "bpffs", "xdp", "sk_lookup", "xdp_hook")
	for _, dir := range []string{appliance.PinDir, appliance.StateDir, appliance.RunDir} {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("doctor made %s (%v)", dir, err)
		}
	}
	wantText(t, appliance.Do("doctor", "lab0").Stdout, "lab0 offloads", "fix: ethtool -K lab0 gro on")

	for _, name := range wrong {
		host.Script("%s", checks[name].Fix)
	}
	wantChecks(t, diagnose(t, appliance, 0, "lab0"), "ok", wrong...)
}

func TestDoctorTellsWhichDriversHaveNativeXDP(t *testing.T) {
	t.Parallel()
	appliance := newEdge(t, ipv4).server.Install()
	veth, loopback := diagnose(t, appliance, 0, "lab0"), diagnose(t, appliance, 0, "lo")
	wantText(t, veth["interface"].Detail, "veth")
	if strings.Contains(veth["native_xdp"].Detail, "only from Linux 6.3") {
		wantChecks(t, loopback, "unchecked", "native_xdp")
		return
	}
	wantChecks(t, veth, "ok", "native_xdp")
	wantChecks(t, loopback, "warning", "native_xdp")
}

func TestDoctorFailsOnlyForWhatWouldStopCutwater(t *testing.T) {
	t.Parallel()
	host := newEdge(t, ipv4).server
	wantChecks(t, diagnose(t, host.Install(), 1, "nosuch0"), "failed", "interface")

	// The proxy works without XDP, so what XDP lacks fails only for a NIC.
	unmounted := host.Install()
	unmounted.PinDir = rig.TempDir(t)
	bounded := host.Under("setpriv", "--bounding-set=-net_admin").Install()
	for name, appliance := range map[string]*rig.Appliance{"bpffs": unmounted, "capabilities": bounded} {
		wantChecks(t, diagnose(t, appliance, 0), "warning", name)
		wantChecks(t, diagnose(t, appliance, 1, "lab0"), "failed", name)
	}
	wantChecks(t, diagnose(t, host.Under("setpriv", "--bounding-set=-setuid").Install(), 1), "failed", "engine_user")

	limited := host.Under("prlimit", "--nofile=1024", "--memlock=65536").Install()
	wantChecks(t, diagnose(t, limited, 0), "warning", "open_files", "locked_memory")
}

func TestDoctorTellsOurProgramFromAnother(t *testing.T) {
	t.Parallel()
	network := testhost.NewNetwork(t)
	host := rig.Inside(t, network.Server)
	appliance := host.Cutwater(filtering)
	host.Script("ip route add default dev lab0")
	if hook := diagnose(t, appliance, 0)["xdp_hook"]; hook.Result != "ok" || hook.Interface != "lab0" || !strings.Contains(hook.Detail, "Cutwater") {
		t.Errorf("got %+v, want our program on the NIC of the default route", hook)
	}
	appliance.Do("detach", "--all")

	const pass = 2
	other, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "other", Type: ebpf.XDP, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, pass), asm.Return()}})
	must.Succeed(t, err)
	defer other.Close()
	must.Succeed(t, network.Server.Do(func() error {
		nic, err := netlink.LinkByName("lab0")
		if err != nil {
			return err
		}
		attached, err := link.AttachXDP(link.XDPOptions{Program: other, Interface: nic.Attrs().Index})
		if err == nil {
			t.Cleanup(func() { attached.Close() })
		}
		return err
	}))
	wantChecks(t, diagnose(t, appliance, 1, "lab0"), "failed", "xdp_hook")
}

func TestDoctorSaysWhatAnOrdinaryUserCannotCheck(t *testing.T) {
	t.Parallel()
	checks := diagnose(t, rig.Loopback(t).AsOrdinaryUser().Install(), 0)
	wantChecks(t, checks, "unchecked", "xdp", "syn_cookies", "sk_lookup")
	wantText(t, checks["capabilities"].Detail, "CAP_BPF")
	if result := checks["io_uring"].Result; !slices.Contains([]string{"ok", "warning"}, result) {
		t.Errorf("io_uring is %q", result)
	}
}
