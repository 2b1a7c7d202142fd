package main

import (
	"context"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/rpc"
	"github.com/cutwater/cutwater/userspace/engine"
)

type echoMessage struct{ Value []byte }

const rpcEcho = rpc.Method[echoMessage, echoMessage](1)

func serveRPC(address, driver string) error {
	workers, err := engine.New(engine.Options{Workers: 1, Driver: engine.Driver(driver)})
	if err != nil {
		return err
	}
	listener, err := workers.Listen("tcp", address)
	if err != nil {
		return err
	}
	var server rpc.Server
	rpcEcho.Handle(&server, func(_ context.Context, request echoMessage) (echoMessage, error) { return request, nil })
	return server.Serve(listener)
}

func dialRPC(l *lab, address string) echoCall {
	workers, err := engine.New(engine.Options{Workers: 1, Driver: engine.Driver(l.driver)})
	must.Succeed(l, err)
	l.Cleanup(func() { must.Succeed(l, workers.Shutdown(context.Background())) })
	conn, err := workers.DialContext(l.ctx, "tcp", address)
	must.Succeed(l, err)
	client := rpc.NewClient(conn, rpc.Limits{})
	l.Cleanup(func() { client.Close() })
	return func(ctx context.Context, message []byte) ([]byte, error) {
		response, err := rpcEcho.Call(ctx, client, echoMessage{message})
		return response.Value, err
	}
}
