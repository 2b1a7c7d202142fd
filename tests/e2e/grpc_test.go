//go:build slow

package e2e_test

import (
	"context"
	"fmt"
	"io"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/interop"
	grpctesting "google.golang.org/grpc/interop/grpc_testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// interopCases leaves out those about credentials and ALTS, which contact a cloud's metadata server.
var interopCases = map[string]func(context.Context, *grpc.ClientConn){
	"empty_unary":                 onTestService(interop.DoEmptyUnaryCall),
	"large_unary":                 onTestService(interop.DoLargeUnaryCall),
	"client_streaming":            onTestService(interop.DoClientStreaming),
	"server_streaming":            onTestService(interop.DoServerStreaming),
	"ping_pong":                   onTestService(interop.DoPingPong),
	"empty_stream":                onTestService(interop.DoEmptyStream),
	"timeout_on_sleeping_server":  onTestService(interop.DoTimeoutOnSleepingServer),
	"cancel_after_begin":          onTestService(interop.DoCancelAfterBegin),
	"cancel_after_first_response": onTestService(interop.DoCancelAfterFirstResponse),
	"status_code_and_message":     onTestService(interop.DoStatusCodeAndMessage),
	"special_status_message":      onTestService(interop.DoSpecialStatusMessage),
	"custom_metadata":             onTestService(interop.DoCustomMetadata),
	"unimplemented_method":        interop.DoUnimplementedMethod,
	"unimplemented_service": func(ctx context.Context, conn *grpc.ClientConn) {
		interop.DoUnimplementedService(ctx, grpctesting.NewUnimplementedServiceClient(conn))
	},
}

func onTestService(do func(context.Context, grpctesting.TestServiceClient, ...grpc.CallOption)) func(context.Context, *grpc.ClientConn) {
	return func(ctx context.Context, conn *grpc.ClientConn) { do(ctx, grpctesting.NewTestServiceClient(conn)) }
}

// A case fails by logging a fatal error, after which gRPC would end the process.
type panickingLogger struct{ grpclog.LoggerV2 }

func (panickingLogger) Fatalln(arguments ...any) { panic(fmt.Sprint(arguments...)) }

func init() {
	grpclog.SetLoggerV2(panickingLogger{grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard)})
}

func TestSlowGRPCInteropPassesThroughTheProxy(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		host, certificate := rig.Loopback(t), rig.NewCertificate(t)
		serverTLS, err := credentials.NewServerTLSFromFile(certificate.CertFile, certificate.KeyFile)
		must.Succeed(t, err)
		plain, secure := rig.FreeAddress(), rig.FreeAddress()
		host.Cutwater(`
engine: {driver: %s}
listeners:
  - {address: "%s", routes: [{proxy: "h2c://%s"}]}
  - {address: "%s", tls: %s, routes: [{proxy: secure}]}
upstreams: {secure: %s}
`, driver, plain, serveInterop(t, insecure.NewCredentials()), secure, certificate.YAML(), certificate.Upstream(serveInterop(t, serverTLS)))

		t.Run("h2c", func(t *testing.T) { runInterop(t, plain, insecure.NewCredentials()) })
		t.Run("h2", func(t *testing.T) { runInterop(t, secure, credentials.NewTLS(certificate.Client())) })
	})
}

// serveInterop embeds the test server, because the stock one listens on every address.
func serveInterop(t *testing.T, security credentials.TransportCredentials) (address string) {
	listener, server := rig.Loopback(t).Listen(rig.FreeAddress()), grpc.NewServer(grpc.Creds(security))
	grpctesting.RegisterTestServiceServer(server, interop.NewTestServer())
	go server.Serve(listener) //nolint:errcheck // It ends when the cleanup stops it.
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func runInterop(t *testing.T, address string, security credentials.TransportCredentials) {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security), grpc.WithNoProxy(), grpc.WithDisableRetry())
	must.Succeed(t, err)
	defer conn.Close()
	for name, run := range interopCases {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
			defer cancel()
			defer func() {
				if failure := recover(); failure != nil {
					t.Error(failure)
				}
			}()
			run(ctx, conn)
		})
	}
}
