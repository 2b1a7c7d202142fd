package certs

import (
	"crypto/sha256"
	"crypto/tls"
	"runtime"
	"sync"
	"weak"
)

// parsed holds a weak pointer to each pair that a selector has, by its pairDigest. So a change to one
// certificate does not cost the parsing of all, and a key is forgotten with its last selector.
var parsed sync.Map

type pairDigest struct{ chain, key [sha256.Size]byte }

func parsePair(chain, key []byte) (*tls.Certificate, error) {
	digest := pairDigest{sha256.Sum256(chain), sha256.Sum256(key)}
	if known, found := parsed.Load(digest); found {
		if pair := known.(weak.Pointer[tls.Certificate]).Value(); pair != nil {
			return pair, nil
		}
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	entry := weak.Make(&pair)
	parsed.Store(digest, entry)
	runtime.AddCleanup(&pair, func(digest pairDigest) { parsed.CompareAndDelete(digest, entry) }, digest)
	return &pair, nil
}
