package supervisor

import (
	"reflect"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestPairsThatShareAKeyChangeTogether(t *testing.T) {
	pair := func(cert, key string) config.Certificate {
		return config.Certificate{Cert: config.File{Path: cert}, Key: config.File{Path: key}}
	}
	c := &config.Config{Listeners: []config.Listener{{TLS: &config.ListenerTLS{
		Certificates: []config.Certificate{pair("a", "key"), pair("b", "key"), pair("both", "both")},
	}}}}
	inForce := config.Secrets{"a": nil, "b": nil, "key": nil, "both": nil, "gone": nil, "same": nil}
	onDisk := config.Secrets{"a": {1}, "b": nil, "key": nil, "both": {1}, "same": nil}
	want := [][]string{{"a", "key", "b"}, {"both"}, {"gone"}}
	if got := changedGroups(c, inForce, onDisk); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
