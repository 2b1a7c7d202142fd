package grammar

import (
	"net/http"
	"sync/atomic"
	"time"
)

type date struct {
	second int64
	text   string
}

var lastDate atomic.Pointer[date]

// FormatDate returns the value of a Date field. It formats each second once.
func FormatDate(now time.Time) string {
	last := lastDate.Load()
	if last == nil || last.second != now.Unix() {
		last = &date{now.Unix(), now.UTC().Format(http.TimeFormat)}
		lastDate.Store(last)
	}
	return last.text
}
