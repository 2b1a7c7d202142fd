package web

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
)

// A request has two targets. exchange.receivedTarget is what the client sent, and serves whatever tells
// of the client: the log, placeholders and forward_auth. Request.Target is the current one, which routes
// and actions go by. It only moves forward: a stage that replaces it does so for all later ones, and
// calls readTarget if any of them looks at the path.

// readTarget derives the host and the path that routes match from the current target. Earlier paths stay valid.
func (x *exchange) readTarget() bool {
	x.host, x.currentTarget = appendHostName(x.host[:0], x.request.Host), x.request.Target
	if wantsTunnel(x.request) {
		return true
	}
	path, _ := splitTarget(x.request.Target)
	paths, err := appendNormalPath(x.paths, path)
	if err != nil {
		x.fail(http.StatusBadRequest, err.Error())
		return false
	}
	x.paths, x.path = paths, slices.Clip(paths[len(x.paths):])
	return true
}

func wantsTunnel(r *message.Request) bool { return r.Method == http.MethodConnect }

// splitTarget returns the path, and the query with its "?".
func splitTarget(target []byte) (path, query []byte) {
	if i := bytes.IndexByte(target, '?'); i >= 0 {
		return target[:i], target[i:]
	}
	return target, nil
}
