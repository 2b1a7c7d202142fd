package e2e_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	gorilla "github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	grpctesting "google.golang.org/grpc/interop/grpc_testing"

	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// An echo sends a line of text, once, and returns what came back for it.
type echo func(text string) (string, error)

// A mixClient speaks one protocol on the one connection that it is given, so it cannot reconnect or retry.
type mixClient struct {
	name  string
	port  uint16
	begin func(*mix, net.Conn) (echo, error)
}

var (
	plainPosts  = mixClient{"POST", mixPlain, (*mix).post}
	securePosts = mixClient{"POST over TLS", mixSecure, (*mix).postOverTLS}
	postClients = []mixClient{plainPosts, securePosts, {"POST over HTTP/2", mixSecure, (*mix).postOverHTTP2}}

	streamClients = []mixClient{
		{"WebSocket", mixPlain, (*mix).webSocket},
		{"SSE", mixSecure, (*mix).eventStream},
		{"gRPC", mixSecure, (*mix).grpcStream},
		{"RPC", mixRPC, (*mix).rpcSession},
		{"TCP", mixTCP, (*mix).tcpStream},
	}
)

// errSentAway means that a message was not sent, because the server had announced the connection's end.
var errSentAway = errors.New("the server asked for a new connection")

func postText(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", path, rig.ServerName, len(body), body)
}

func bodyOf(reply rig.Reply, err error) (string, error) {
	if err == nil && reply.Status != http.StatusOK {
		err = fmt.Errorf("got %d %.100q", reply.Status, reply.Body)
	}
	return reply.Body, err
}

func (m *mix) post(conn net.Conn) (echo, error) {
	reader, closing := bufio.NewReader(conn), false
	return func(text string) (string, error) {
		if closing {
			return "", errSentAway
		}
		m.posts.Add(1)
		if _, err := io.WriteString(conn, postText("/counted", text)); err != nil {
			return "", err
		}
		response, err := http.ReadResponse(reader, nil)
		closing = err == nil && response.Close
		return bodyOf(rig.Whole(response, err))
	}, nil
}

func (m *mix) postOverTLS(conn net.Conn) (echo, error) {
	return m.post(tls.Client(conn, m.certificate.Client()))
}

func (m *mix) postOverHTTP2(conn net.Conn) (echo, error) {
	transport := &http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		TLSClientConfig: m.certificate.Client(), Protocols: new(http.Protocols),
	}
	transport.Protocols.SetHTTP2(true)
	client, err := transport.NewClientConn(context.Background(), "https", rig.ServerName+":443")
	return func(text string) (string, error) {
		var sent atomic.Bool
		ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, rig.H2.URL(rig.ServerName, "/counted"), strings.NewReader(text))
		if err != nil {
			return "", err
		}
		response, err := client.RoundTrip(request)
		if err != nil && !sent.Load() {
			return "", errSentAway // This is how net/http obeys GOAWAY.
		}
		m.posts.Add(1)
		return bodyOf(rig.Whole(response, err))
	}, err
}

func (m *mix) webSocket(conn net.Conn) (echo, error) {
	dialer := gorilla.Dialer{NetDial: func(string, string) (net.Conn, error) { return conn, nil }}
	socket, _, err := dialer.Dial("ws://"+rig.ServerName+"/socket", nil)
	return func(text string) (string, error) {
		if err := socket.WriteMessage(gorilla.TextMessage, []byte(text)); err != nil {
			return "", err
		}
		_, data, err := socket.ReadMessage()
		return string(data), err
	}, err
}

// eventStream hands its text to the origin directly, so that no event that was sent earlier can pass for a live stream.
func (m *mix) eventStream(conn net.Conn) (echo, error) {
	query, texts := fmt.Sprint(m.numbers.Add(1)), make(chan string, 1)
	m.origins.events.Store(query, texts)
	conn = tls.Client(conn, m.certificate.Client())
	if _, err := io.WriteString(conn, rig.Request("/events?"+query)); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	return func(text string) (string, error) {
		texts <- text
		event := make([]byte, len("data: \n\n")+len(text))
		_, err := io.ReadFull(response.Body, event)
		return strings.TrimSuffix(strings.TrimPrefix(string(event), "data: "), "\n\n"), err
	}, err
}

func (m *mix) grpcStream(conn net.Conn) (echo, error) {
	var dialed atomic.Bool
	dial := func(context.Context, string) (net.Conn, error) {
		if dialed.Swap(true) {
			return nil, errors.New("this client has one connection")
		}
		return conn, nil
	}
	client, err := grpc.NewClient("passthrough:///"+rig.ServerName, grpc.WithContextDialer(dial), grpc.WithNoProxy(),
		grpc.WithDisableRetry(), grpc.WithTransportCredentials(credentials.NewTLS(m.certificate.Client())))
	if err != nil {
		return nil, err
	}
	stream, err := grpctesting.NewTestServiceClient(client).FullDuplexCall(context.Background())
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	context.AfterFunc(stream.Context(), func() { client.Close() })
	return func(text string) (string, error) {
		_ = stream.Send(&grpctesting.StreamingOutputCallRequest{Payload: &grpctesting.Payload{Body: []byte(text)}}) // Recv has the cause.
		response, err := stream.Recv()
		return string(response.GetPayload().GetBody()), err
	}, nil
}

func (m *mix) rpcSession(conn net.Conn) (echo, error) {
	reader, id := rpcwire.NewReader(conn, rpcwire.MaxPayload), uint32(0)
	return func(text string) (string, error) {
		id++
		for next := requestFrame(id, 1, text); ; {
			if _, err := conn.Write(next.Append(nil)); err != nil {
				return "", err
			}
			switch frame, err := reader.Next(); {
			case err != nil:
				return "", err
			case frame.Type == rpcwire.Ping:
				next = rpcwire.Frame{ID: frame.ID, Type: rpcwire.Pong}
			case frame.Type != rpcwire.Response || frame.ID != id:
				return "", fmt.Errorf("got a frame of type %d for call %d with %.80q, want the answer to call %d", frame.Type, frame.ID, frame.Body, id)
			default:
				return string(frame.Body), nil
			}
		}
	}, nil
}

func (m *mix) tcpStream(conn net.Conn) (echo, error) {
	return func(text string) (string, error) {
		if _, err := io.WriteString(conn, text); err != nil {
			return "", err
		}
		back := make([]byte, len(text))
		_, err := io.ReadFull(conn, back)
		return string(back), err
	}, nil
}
