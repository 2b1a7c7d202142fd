// Package dnstest is a DNS server on loopback, for tests.
package dnstest

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// A Server gives the same answer for every name.
type Server struct {
	// Resolver asks this server alone.
	Resolver *net.Resolver
	// Pause holds back answers while it is locked.
	Pause sync.Mutex

	mutex     sync.Mutex
	code      dnsmessage.RCode
	addresses []string
	questions int
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	s := &Server{Resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		conn, err := net.Dial("udp", socket.LocalAddr().String())
		if err == nil {
			// Go's resolver waits out its timeout for an answer, even after it is cancelled.
			context.AfterFunc(t.Context(), func() { _ = conn.Close() })
		}
		return conn, err
	}}}
	go s.serve(socket)
	return s
}

// Answer sets the reply's code and IPv4 addresses.
func (s *Server) Answer(code dnsmessage.RCode, addresses ...string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.code, s.addresses = code, addresses
}

// Questions counts the answered questions for IPv4 addresses.
func (s *Server) Questions() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.questions
}

func (s *Server) serve(socket net.PacketConn) {
	for packet := make([]byte, 1500); ; {
		n, client, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:n]) != nil || len(query.Questions) != 1 {
			continue
		}
		if reply, err := s.reply(&query).Pack(); err == nil {
			_, _ = socket.WriteTo(reply, client)
		}
	}
}

func (s *Server) reply(query *dnsmessage.Message) *dnsmessage.Message {
	s.Pause.Lock()
	defer s.Pause.Unlock()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RCode: s.code},
		Questions: query.Questions,
	}
	if question := query.Questions[0]; question.Type == dnsmessage.TypeA {
		s.questions++
		for _, address := range s.addresses {
			reply.Answers = append(reply.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: netip.MustParseAddr(address).As4()},
			})
		}
	}
	return reply
}
