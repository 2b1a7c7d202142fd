package rdma

import (
	"context"
	"errors"
	"net"
)

var errNotBuilt = errors.New("this binary was built with the tag nordma: use a build without it")

func listen(string) (net.Listener, error) { return nil, errNotBuilt }

func dial(context.Context, string) (net.Conn, error) { return nil, errNotBuilt }
