package acme

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A request is an operator's wish for an order.
type request struct {
	at      time.Time
	served  *tls.Certificate // at that time
	outcome chan<- error
}

// Renew orders a host's certificate now, or with no host each one. It describes them once the orders
// are over or ctx has ended, with the Error of each that was not renewed.
func (m *Manager) Renew(ctx context.Context, host string) ([]report.Certificate, error) {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	chosen := slices.DeleteFunc(m.sortedKeepers(), func(k *keeper) bool { return host != "" && k.host != host })
	if len(chosen) == 0 {
		return nil, NothingToRenew(host)
	}
	asked, outcomes := wallClock(), make([]chan error, len(chosen))
	for i, k := range chosen {
		outcomes[i] = make(chan error, 1)
		wish := request{asked, k.served.Load(), outcomes[i]}
		go func() {
			select {
			case k.requests <- wish:
			case <-k.done:
				outcomes[i] <- errStopped
			}
		}()
	}
	described := make([]report.Certificate, len(chosen))
	for i, k := range chosen {
		err := await(ctx, outcomes[i])
		described[i] = k.describe()
		if described[i].Error = ""; err != nil {
			described[i].Error = brief(err)
		}
	}
	return described, nil
}

// NothingToRenew is the error for a host that ACME does not keep, or with no host for there being none.
func NothingToRenew(host string) error {
	if host == "" {
		return errors.New("no certificate comes from ACME; files are read again when they change")
	}
	return fmt.Errorf("no certificate for %q comes from ACME; `cutwater certificates` lists them", host)
}

func await(ctx context.Context, outcome chan error) error {
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
	}
	if len(outcome) > 0 {
		return <-outcome
	}
	return errors.New("the order is still going on; `cutwater certificates` will show its outcome")
}

// answer places no second order if one that was under way has brought a certificate meanwhile.
func (k *keeper) answer(ctx context.Context, asked request) {
	var err error
	if k.own == nil || asked.served != nil && k.leaf().Equal(asked.served.Leaf) {
		k.manager.logger.Info("an operator asked for a certificate", "host", k.host)
		err = k.try(ctx, attempt{asked: asked.at})
	}
	k.publish()
	asked.outcome <- err
}
