//go:build vm

package e2e_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// fabricHost is the address of the guest's Soft-RoCE device, which both ends use.
const fabricHost = "192.0.2.1"

var fabricPorts atomic.Int32

func freeFabricAddress() string { return fmt.Sprintf("%s:%d", fabricHost, 7500+fabricPorts.Add(1)) }

// bridging takes an RDMA address and an origin's.
const bridging = `
listeners: [{address: "rdma://%s", routes: [{proxy: "http://%s"}]}]`

func devicePackets(t *testing.T) int {
	t.Helper()
	text, err := os.ReadFile("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts")
	must.Succeed(t, err)
	packets, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must.Succeed(t, err)
	return packets
}

func noise(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // it never fails
	return body
}

func awaitBody(t *testing.T, host rig.Host, address, body string) {
	t.Helper()
	must.Eventually(t, "the answer "+body, func() bool { return check(body)(host.Get(address, "/")) == nil })
}

func TestRDMACarriesTheWholePath(t *testing.T) {
	host, address, fabric, body := rig.Loopback(t), rig.FreeAddress(), freeFabricAddress(), noise(16<<20)
	origin := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			_, _ = w.Write(body)
			return
		}
		hash := sha256.New()
		_, _ = io.Copy(hash, r.Body)
		fmt.Fprintf(w, "%x", hash.Sum(nil))
	})
	certificate, dir := rig.NewCertificate(t), rig.TempDir(t)
	// No connection could be made under this limit, unless the supervisor lifts it.
	cramped := host.Under(rig.Program(t, "prlimit"), "--memlock=65536")
	bridge := cramped.Cutwater(bridging, fabric, origin)
	edge := cramped.Cutwater(`listeners: [{address: "%s", tls: %s, routes: [{proxy: "http+rdma://%s"}]}]`, address, certificate.YAML(), fabric)
	for _, appliance := range []*rig.Appliance{edge, bridge} {
		wantThreads(t, appliance.Status().Engine.PID, fmt.Sprintf("Uid:\t%d\t", rig.Nobody), "CapEff:\t0000000000000000")
	}
	curl := func(arguments ...string) string {
		result := host.Start(append([]string{rig.Program(t, "curl"), "-sSf", "--cacert", certificate.CertFile,
			"--connect-to", "::" + address, "https://" + rig.ServerName}, arguments...)...).WaitFor(10 * rig.Patience)
		if result.Status != 0 {
			t.Fatalf("%v", result)
		}
		return result.Stdout
	}

	before, file, want := devicePackets(t), filepath.Join(dir, "body"), sha256.Sum256(body)
	curl("-o", file)
	got, err := os.ReadFile(file)
	if must.Succeed(t, err); sha256.Sum256(got) != want {
		t.Fatalf("the download has %d bytes and another hash", len(got))
	}
	if got := curl("--data-binary", "@"+file); got != fmt.Sprintf("%x", want) {
		t.Errorf("the upload's hash is %s", got)
	}
	const largestPacket = 4096
	if packets := devicePackets(t) - before; packets < 2*len(body)/largestPacket {
		t.Errorf("the device sent only %d packets", packets)
	}
	near, far := countRDMA(edge), countRDMA(bridge)
	if min(near.Sent, near.Received) < uint64(len(body)) || near.Sent != far.Received || near.Received != far.Sent || near.Dialed != far.Accepted {
		t.Errorf("the edge counts %+v, and the bridge %+v", near, far)
	}
	if server := firstServer(edge); server.Transport != "rdma" || server.Requests != 2 {
		t.Errorf("got %+v", server)
	}
}

func TestRDMABridgeKilledMidTransferIsAnErrorAndThePoolRecovers(t *testing.T) {
	host, address, fabric := rig.Loopback(t), rig.FreeAddress(), freeFabricAddress()
	bridge := host.Cutwater(bridging, fabric, host.Serve(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/endless" {
			hello(w, r)
			return
		}
		for piece, err := noise(32<<10), error(nil); err == nil; {
			_, err = w.Write(piece)
		}
	}))
	edge := host.Cutwater(`
engine: {workers: 1}
listeners: [{address: "%s", routes: [{proxy: "http+rdma://%s"}]}]`, address, fabric)
	for range 3 {
		wantBody(t, host, address, "hello")
	}
	if n := countRDMA(edge); n.Dialed != 1 {
		t.Errorf("three requests did not share a connection: %+v", n)
	}

	response, err := (&http.Client{Timeout: 4 * rig.Patience}).Get("http://" + address + "/endless")
	must.Succeed(t, err)
	defer response.Body.Close()
	_, err = io.CopyN(io.Discard, response.Body, 1<<20)
	must.Succeed(t, err)
	wantBody(t, host, address, "hello") // leaves an idle connection to die too
	must.Succeed(t, syscall.Kill(bridge.Status().Engine.PID, syscall.SIGKILL))
	if _, err := io.Copy(io.Discard, response.Body); err == nil || rig.IsTimeout(err) {
		t.Fatalf("the cut transfer ended with %v", err)
	}
	must.Eventually(t, "a new engine", func() bool { return bridge.Try("status").Status == 0 })
	wantBody(t, host, address, "hello")
	must.Eventually(t, "the dead connections to go", func() bool { return countRDMA(edge).Open == 1 })
}

func TestRDMACarriesEveryScheme(t *testing.T) {
	host, certificate := rig.Loopback(t), rig.NewCertificate(t)
	echo := host.Listen(rig.FreeAddress())
	go func() { // it answers only after the half-close
		for conn, err := echo.Accept(); err == nil; conn, err = echo.Accept() {
			input, _ := io.ReadAll(conn)
			_, _ = conn.Write(input)
			conn.Close()
		}
	}()
	origins := map[string]string{
		"http": host.Serve(hello), "tcp": echo.Addr().String(), "rpc": serveEchoes(t, host.Listen(rig.FreeAddress()), "far "),
	}
	schemes := []struct{ name, protocol, tls, address, fabric string }{
		{name: "h2c", protocol: "http"}, {name: "https", protocol: "http", tls: "tls: " + certificate.YAML() + ","},
		{name: "tcp", protocol: "tcp"}, {name: "tcp+tls", protocol: "tcp", tls: "tls: " + certificate.YAML() + ","},
		{name: "rpc", protocol: "rpc"}, {name: "rpc+tls", protocol: "rpc", tls: "tls: " + certificate.YAML() + ","},
	}
	far, near, upstreams := "listeners:\n", "listeners:\n", "upstreams:\n"
	for i := range schemes {
		s := &schemes[i]
		s.address, s.fabric = rig.FreeAddress(), freeFabricAddress()
		far += fmt.Sprintf("- {address: 'rdma://%s', protocol: %s, %s routes: [{proxy: '%[2]s://%[4]s'}]}\n", s.fabric, s.protocol, s.tls, origins[s.protocol])
		near += fmt.Sprintf("- {address: '%s', protocol: %s, routes: [{proxy: u%d}]}\n", s.address, s.protocol, i)
		upstreams += fmt.Sprintf(" u%d: {servers: ['%s+rdma://%s'], tls: {ca: %s, server_name: %s}}\n", i, s.name, s.fabric, certificate.CertFile, rig.ServerName)
	}
	host.Cutwater("%s", far)
	edge := host.Cutwater("%s", near+upstreams)

	for _, s := range schemes {
		t.Run(s.name, func(t *testing.T) {
			switch host := rig.Loopback(t); s.protocol {
			case "http":
				wantBody(t, host, s.address, "hello")
			case "tcp":
				wantEchoAfterHalfClose(t, host, s.address)
			default:
				dialFrames(t, host, s.address).wantEcho(1, "far ")
			}
		})
	}
	if n := countRDMA(edge); n.Dialed != uint64(len(schemes)) {
		t.Errorf("got %+v", n)
	}
	edge.Do("rpc", "ping", "rpc+tls+rdma://"+schemes[5].fabric, "--ca", certificate.CertFile, "--server-name", rig.ServerName, "--timeout", "30s")
}

func wantEchoAfterHalfClose(t *testing.T, host rig.Host, address string) {
	t.Helper()
	conn, err := host.Dial(address, rig.Patience)
	must.Succeed(t, err)
	defer conn.Close()
	must.Succeed(t, conn.SetDeadline(time.Now().Add(2*rig.Patience)))
	sent := noise(1 << 20)
	_, err = conn.Write(sent)
	must.Succeed(t, err)
	must.Succeed(t, conn.(*net.TCPConn).CloseWrite())
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestRDMAFallsBackToTCPAndReturns(t *testing.T) {
	host, address, fabric := rig.Loopback(t), rig.FreeAddress(), freeFabricAddress()
	edge := host.Cutwater(`
listeners: [{address: "%s", routes: [{proxy: app}]}]
upstreams:
  app: {servers: [{url: "http+rdma://%s", fallback: "http://%s"}]}
  probed: {servers: ["http+rdma://%[2]s"], health: {path: /, every: 500ms, timeout: 20s, fails: 1, passes: 1}}`, address, fabric, host.Serve(hello))
	want := func(body, transport, probed string) {
		t.Helper()
		awaitBody(t, host, address, body)
		if server := firstServer(edge); server.Transport != transport || !server.Healthy {
			t.Errorf("got %+v", server)
		}
		state := regexp.MustCompile(`probed +\S+ +` + probed)
		must.Eventually(t, "the probed server to be "+probed, func() bool { return state.MatchString(edge.Do("upstreams").Stdout) })
	}
	want("hello", "tcp", "down")
	bridge := host.Cutwater(`listeners: [{address: "rdma://%s", routes: [{respond: {status: 200, body: far}}]}]`, fabric)
	want("far", "rdma", "up")
	bridge.Daemon.Stop(syscall.SIGTERM)
	want("hello", "tcp", "down")
}

func TestRDMAListenerFollowsReloadsAndPassesTheGate(t *testing.T) {
	host, address, fabric := rig.Loopback(t), rig.FreeAddress(), freeFabricAddress()
	const answering = `
listeners: [{address: "rdma://%s", routes: [{respond: {status: 200, body: %s}}]}]
%s`
	bridge := host.Cutwater(answering, fabric, "first", "")
	host.Cutwater(`listeners: [{address: "%s", protocol: tcp, routes: [{proxy: "tcp+rdma://%s"}]}]`, address, fabric)
	reload := func(body, more string) {
		bridge.Configure(answering, fabric, body, more)
		bridge.Do("reload")
		bridge.Do("status", "--wait", "30s")
	}
	wantRefused := func() {
		t.Helper()
		if reply, err := host.Get(address, "/"); err == nil || rig.IsTimeout(err) {
			t.Fatalf("got %+v, %v", reply, err)
		}
	}
	held := host.Connect(address, nil)
	wantBodyOn(t, held, "first")
	wantText(t, bridge.Do("status").Stdout, "rdma://"+fabric)

	reload("second", "firewall: {limits: [{connections: 1}]}")
	wantBodyOn(t, held, "second")
	wantBodyOn(t, host.Connect(address, nil), "second") // the first that the limit counts
	wantRefused()

	reload("third", "")
	bridge.Do("ban", fabricHost, "--force")
	must.Succeed(t, held.AwaitClose(rig.Patience))
	wantRefused()
	bridge.Do("unban", fabricHost)
	awaitBody(t, host, address, "third")

	held, replaced := host.Connect(address, nil), bridge.Status().Engine.PID
	wantBodyOn(t, held, "third")
	reload("fourth", "engine: {driver: epoll}")
	wantBody(t, host, address, "fourth")
	wantBodyOn(t, held, "third") // the old engine stays for its last reply
	awaitExit(t, replaced)

	reload("fifth", "engine: {driver: epoll}\nfirewall: {block: ["+fabricHost+"]}")
	wantRefused()
}

func TestRDMAListenerMovesOnItsPortOnlyToAnAddressThatWorks(t *testing.T) {
	host, address, fabric := rig.Loopback(t), rig.FreeAddress(), freeFabricAddress()
	const answering = `listeners: [{address: "rdma://%s", routes: [{respond: {status: 200, body: %s}}]}]`
	at := func(ip string) string { return strings.Replace(fabric, fabricHost, ip, 1) }
	bridge := host.Cutwater(answering, fabric, "first")
	host.Cutwater(`listeners: [{address: "%s", protocol: tcp, routes: [{proxy: "tcp+rdma://%s"}]}]`, address, fabric)
	for i, ip := range []string{"0.0.0.0", fabricHost} {
		bridge.Configure(answering, at("198.19.255.1"), "wrong")
		wantFailure(t, bridge.Try("reload"), 1, "198.19.255.1")

		body := fmt.Sprint("moved", i)
		bridge.Configure(answering, at(ip), body)
		bridge.Do("reload")
		bridge.Do("status", "--wait", "30s")
		wantBody(t, host, address, body)
	}
}

func TestRDMANamesTooLittleLockableMemory(t *testing.T) {
	host, fabric := rig.Loopback(t), freeFabricAddress()
	cramped := host.AsOrdinaryUser().Under(rig.Program(t, "prlimit"), "--memlock=65536")
	bridge := cramped.Cutwater(bridging, fabric, host.Serve(hello))
	request := func(at rig.Host) *rig.Appliance {
		address := rig.FreeAddress()
		edge := at.Cutwater(`listeners: [{address: "%s", routes: [{proxy: "http+rdma://%s"}]}]`, address, fabric)
		if reply, err := host.Get(address, "/"); err != nil || reply.Status != http.StatusBadGateway {
			t.Fatalf("got %+v, %v", reply, err)
		}
		if countRDMA(edge).Failed != 1 {
			t.Errorf("got %+v", countRDMA(edge))
		}
		return edge
	}
	request(host)
	awaitLog(t, request(cramped), "LimitMEMLOCK", "too little lockable memory")
	must.Eventually(t, "the bridge's complaint", func() bool { return strings.Contains(bridge.Daemon.Result().Stderr, "LimitMEMLOCK") })
	if log := bridge.Daemon.Result().Stderr; strings.Contains(log, "listener failed") {
		t.Errorf("one refusal closed the listener:\n%s", log)
	}
}

func TestRDMAAddedByAReloadServesAndAStopLetsItsReplyFinish(t *testing.T) {
	host, address, fabric, body := rig.Loopback(t), rig.FreeAddress(), freeFabricAddress(), noise(1<<20)
	asked, stopping := new(atomic.Bool), make(chan struct{})
	origin := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		select {
		case <-stopping:
			_, _ = w.Write(body)
		case <-r.Context().Done():
		}
	})
	bridge := host.Under(rig.Program(t, "prlimit"), "--memlock=65536").Cutwater(proxying, rig.FreeAddress(), origin)
	bridge.Configure(bridging, fabric, origin)
	bridge.Do("reload")
	host.Cutwater(`listeners: [{address: "%s", routes: [{proxy: "http+rdma://%s"}]}]`, address, fabric)

	client := host.Connect(address, nil)
	must.Succeed(t, client.Send(rig.Request("/")))
	must.Eventually(t, "the request to arrive", asked.Load)
	bridge.Daemon.Signal(syscall.SIGTERM)
	must.Eventually(t, "the bridge to stop accepting", func() bool { return bridge.Try("status").Status != 0 })
	close(stopping)
	if reply, err := client.Receive(); err != nil || reply.Body != string(body) {
		t.Errorf("got %d bytes, %v", len(reply.Body), err)
	}
	if result := bridge.Daemon.Wait(); result.Status != 0 {
		t.Errorf("%v", result)
	}
}

func TestRDMAListenerWaitsForItsDeviceAndReportsItsRemoval(t *testing.T) {
	const fabric = "198.18.6.1:7471"
	host, address := rig.Loopback(t), rig.FreeAddress()
	shell := func(script string) {
		t.Helper()
		if result := host.Run("sh", "-ec", script); result.Status != 0 {
			t.Fatalf("%v", result)
		}
	}
	shell("ip link add late0 type dummy; ip address add 198.18.6.1/24 dev late0; ip link set late0 up")
	t.Cleanup(func() { shell("ip link delete late0") })
	bridge := host.Install()
	bridge.Configure(`listeners: [{address: ["%s", "rdma://%s"], routes: [{respond: {status: 200, body: hello}}]}]`, address, fabric)
	daemon := host.Start(bridge.CommandLine("run", "-c", bridge.ConfigFile)...)
	awaitWarning := func() {
		t.Helper()
		must.Eventually(t, "the warning", func() bool { return strings.Contains(bridge.Try("status").Stdout, "rdma_listener") })
		wantText(t, bridge.Try("status").Stdout, "not ready", "RDMA device")
		wantBody(t, host, address, "hello")
	}
	awaitWarning()

	shell("rdma link add late type rxe netdev late0; chmod 666 /dev/infiniband/*")
	bridge.Do("status", "--wait", "20s")
	near := rig.FreeAddress()
	edge := host.Cutwater(`listeners: [{address: "%s", routes: [{proxy: "http+rdma://%s"}]}]`, near, fabric)
	wantBody(t, host, near, "hello")

	removal := host.Start("rdma", "link", "delete", "late") // it ends only when the engines have
	awaitWarning()
	if reply, err := host.Get(near, "/"); err != nil || reply.Status != http.StatusBadGateway {
		t.Errorf("got %+v, %v", reply, err)
	}
	edge.Daemon.Stop(syscall.SIGTERM)
	daemon.Stop(syscall.SIGTERM)
	removal.Wait()
}
