package acme

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"
	"time"
)

// longestSleep bounds how late a keeper notices a clock that has jumped, a machine that was suspended,
// or a hold that was lifted.
const longestSleep = time.Minute

// A keeper has one goroutine, which keeps one host's certificate from one issuer fresh.
type keeper struct {
	manager  *Manager
	host     string
	folder   hostFolder
	ledger   *ledger
	account  atomic.Pointer[account] // a reload may change the address or the roots
	requests chan request
	stop     context.CancelFunc
	done     chan struct{}

	served  atomic.Pointer[tls.Certificate] // own or, until there is one, another issuer's
	outlook atomic.Pointer[outlook]

	// Only the goroutine uses the rest.
	own       *tls.Certificate
	schedule  schedule
	saved     []byte
	unreached unreached
}

// unreached is the wait after attempts that never got to the issuer. A restart may forget it.
type unreached struct {
	failures int
	retryAt  time.Time
	cause    string
}

// An outlook is a keeper's next attempt, and why it has to wait: for its own failure, or for a hold.
type outlook struct {
	next          time.Time
	failure, held string
}

func (k *keeper) run(ctx context.Context) {
	for err := k.load(); err != nil; err = k.load() {
		const pause = 5 * time.Second
		k.outlook.Store(&outlook{next: wallClock().Add(pause), failure: brief(err)})
		if !sleep(ctx, pause) {
			return
		}
	}
	for ctx.Err() == nil {
		wake := k.publish().next
		hintAt, hinted := k.nextHint()
		switch now := wallClock(); {
		case !wake.After(now):
			_ = k.try(ctx, attempt{}) // the schedule has its outcome
		case hinted && !hintAt.After(now):
			k.askForHint(ctx)
		default:
			if hinted {
				wake = earlier(wake, hintAt)
			}
			select {
			case <-time.After(min(wake.Sub(now), longestSleep)):
			case asked := <-k.requests:
				k.answer(ctx, asked)
			case <-ctx.Done():
			}
		}
	}
}

// load reads what the last keeper left, which may have been in another process.
func (k *keeper) load() (err error) {
	store := k.manager.store
	if k.own, err = loadPair(store, k.folder); err != nil {
		return err
	}
	if k.own != nil {
		k.served.Store(k.own)
		_, _ = store.read(k.folder.file(".json")) // so that it is written again with the pair
	}
	if k.schedule, err = loadRecord[schedule](store, k.folder.scheduleFile()); err != nil {
		return err
	}
	k.saved = encodeRecord(k.schedule)
	k.schedule.bound(wallClock())
	k.save()
	if _, err := store.read(accountKeyFile(k.account.Load().Issuer)); err != nil { // likewise
		return err
	}
	return k.ledger.load()
}

// loadPair returns nil for a pair that is missing or damaged.
func loadPair(store *store, folder hostFolder) (*tls.Certificate, error) {
	chain, chainErr := store.read(folder.file(".crt"))
	key, keyErr := store.read(folder.file(".key"))
	if pair, err := tls.X509KeyPair(chain, key); err == nil {
		return &pair, nil
	}
	return nil, cmp.Or(chainErr, keyErr)
}

func (k *keeper) save() {
	if encoded := encodeRecord(k.schedule); !bytes.Equal(encoded, k.saved) {
		k.manager.store.write(files{k.folder.scheduleFile(): encoded})
		k.saved = encoded
	}
}

func (k *keeper) leaf() *x509.Certificate {
	if k.own == nil {
		return nil
	}
	return k.own.Leaf
}

// publish works out the next attempt, and shows it to status.
func (k *keeper) publish() outlook {
	now, due := wallClock(), k.schedule.renewAt(k.leaf())
	shared := longer(k.ledger.holdOnOrder(k.host, k.own != nil), *k.account.Load().held.Load())
	o := outlook{next: later(later(later(now, due), shared.Until), later(k.schedule.allowedAt(), k.unreached.retryAt))}
	if !due.After(now) {
		o.failure = cmp.Or(k.unreached.cause, k.schedule.Error)
		if shared.Until.After(now) {
			o.held = shared.Reason
		} else if k.schedule.allowedAt().After(now) {
			o.held = "five of its validations were cut short within an hour"
		}
	}
	k.outlook.Store(&o)
	return o
}

// enter takes one of a channel's places, unless ctx ends first.
func enter(ctx context.Context, places chan<- struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func leave(places <-chan struct{}) { <-places }

// sleep reports whether the time has passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
