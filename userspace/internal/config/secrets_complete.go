package config

import "maps"

// CompleteSecrets is ReadSecrets for files that change while c is in force: it takes what known holds
// as read, reads the rest, and checks them together. With an error it returns all that it could read.
func (c *Config) CompleteSecrets(known Secrets) (Secrets, error) {
	r := secretReader{secrets: Secrets{}}
	maps.Copy(r.secrets, known)
	named := c.namedFiles()
	for _, pair := range named.pairs {
		r.readPair(pair)
	}
	for _, file := range named.authorities {
		r.readCertificates(file)
	}
	for _, file := range named.passwords {
		r.readPasswords(file)
	}
	for _, file := range named.pages {
		r.read(file)
	}
	if len(r.problems) == 0 {
		for _, listener := range c.Listeners {
			r.checkWildcardsAreCovered(listener)
		}
	}
	if len(r.problems) > 0 {
		return r.secrets, Errors(inOrder(r.problems))
	}
	return r.secrets, nil
}

// CheckPairs checks these pairs alone. It reads into s the files that s lacks.
func (s Secrets) CheckPairs(pairs []Certificate) error {
	r := secretReader{secrets: s}
	for _, pair := range pairs {
		r.readPair(pair)
	}
	if len(r.problems) > 0 {
		return Errors(inOrder(r.problems))
	}
	return nil
}
