package localnet

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cutwater/cutwater/internal/testhost"
)

func TestListenersHaveTheFamiliesThatTheyTake(t *testing.T) {
	host := testhost.NewHost(t)
	for address, network := range map[string]string{":1": "tcp", ":2": "tcp4", ":3": "tcp6", "127.0.0.1:4": "tcp", "[::1]:5": "tcp"} {
		listener, err := host.Listen(network, address)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
	}
	var got []string
	err := host.Do(func() error {
		listeners, err := Listeners()
		for _, listener := range listeners {
			got = append(got, listener.Address.String())
		}
		return err
	})
	slices.Sort(got)
	if want := "[0.0.0.0:1 0.0.0.0:2 127.0.0.1:4 [::1]:5 [::]:1 [::]:3]"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v, want %s", got, err, want)
	}
}

func FuzzReadListener(f *testing.F) {
	f.Add(append(make([]byte, 72), 5, 0, diagIPv6Only, 0, 1, 0, 0, 0))
	f.Add(append(make([]byte, 72), 5, 0, diagIPv6Only, 0, 1))
	f.Fuzz(func(t *testing.T, message []byte) {
		listeners, _ := readListener(message)
		for _, listener := range listeners {
			if address := listener.Address.Addr(); !address.IsValid() || address.Is4In6() {
				t.Errorf("got %v", address)
			}
		}
	})
}
