package acme

import (
	"encoding/json"
	"fmt"
	"time"
)

// recordVersion is that of the schedule's and the ledger's JSON.
const recordVersion = 1

// longestWait bounds what an issuer may ask for, and what a clock that was wrong may have stored.
const longestWait = 7 * day

const day = 24 * time.Hour

type envelope[Record any] struct {
	Version int    `json:"version"`
	Record  Record `json:"record"`
}

func encodeRecord[Record any](record Record) []byte {
	encoded, _ := json.Marshal(envelope[Record]{recordVersion, record}) // each time is one that JSON can hold
	return append(encoded, '\n')
}

// decodeRecord returns an empty record for no content, and with an error.
func decodeRecord[Record any](content []byte) (empty Record, err error) {
	if content == nil {
		return empty, nil
	}
	var decoded envelope[Record]
	if err := json.Unmarshal(content, &decoded); err != nil {
		return empty, err
	}
	if decoded.Version != recordVersion {
		return empty, fmt.Errorf("its version is %d, and this binary reads %d", decoded.Version, recordVersion)
	}
	return decoded.Record, nil
}

// loadRecord sets a damaged record aside, since waits are not worth a certificate.
func loadRecord[Record any](s *store, name string) (record Record, err error) {
	content, err := s.read(name)
	if err != nil {
		return record, err
	}
	if record, err = decodeRecord[Record](content); err != nil {
		s.logger.Warn("cannot read stored waits, so they start afresh", "file", name, "error", err)
	}
	return record, nil
}

// wallClock is the time without its monotonic reading, which stands still while a machine is suspended.
func wallClock() time.Time { return time.Now().Round(0) }

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
