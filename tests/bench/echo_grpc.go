package main

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cutwater/cutwater/internal/must"
)

// These settings only lower grpc-go's cost. A fixed window spares it the pings that
// estimate one, and a pool of workers spares it growing a new stack for each call.
const (
	grpcWindow  = 1 << 20
	grpcWorkers = 64
)

// grpcEcho is what protoc would write for a service with one unary method.
var grpcEcho = grpc.ServiceDesc{ServiceName: "bench.Echo", Methods: []grpc.MethodDesc{{
	MethodName: "Echo",
	Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(wrapperspb.BytesValue)
		return request, decode(request)
	},
}}}

func serveGRPC(address, _ string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.StaticStreamWindowSize(grpcWindow), grpc.StaticConnWindowSize(grpcWindow), grpc.NumStreamWorkers(grpcWorkers))
	server.RegisterService(&grpcEcho, nil)
	return server.Serve(listener)
}

func dialGRPC(l *lab, address string) echoCall {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(grpcWindow), grpc.WithStaticConnWindowSize(grpcWindow), grpc.WithDisableRetry())
	must.Succeed(l, err)
	l.Cleanup(func() { conn.Close() })
	return func(ctx context.Context, message []byte) ([]byte, error) {
		var response wrapperspb.BytesValue
		err := conn.Invoke(ctx, "/bench.Echo/Echo", wrapperspb.Bytes(message), &response)
		return response.GetValue(), err
	}
}
