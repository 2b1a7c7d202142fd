package engine

import (
	"container/heap"
	"time"

	"github.com/cutwater/cutwater/internal/clock"
)

// alarmsAtOnce is how many alarms ring before others get the mutex.
const alarmsAtOnce = 1024

// alarms are the instants at which a worker's connections must look at the time. They share one timer,
// since a timer of its own would be a fifth of an idle connection, and setting it can wake a thread.
// The worker's mutex guards them.
type alarms struct {
	queue alarmQueue
	timer *time.Timer
	due   instant // when the timer fires
}

type alarm struct {
	at   instant
	conn *Conn
}

func (w *worker) startAlarms() {
	w.alarms.timer, w.alarms.due = time.AfterFunc(time.Hour, w.ringAlarms), never
	w.alarms.timer.Stop()
}

// set replaces the connection's alarm.
func (a *alarms) set(c *Conn, at instant) {
	if c.alarmPlace == 0 {
		a.queue = append(a.queue, alarm{conn: c})
		c.alarmPlace = int32(len(a.queue))
	}
	a.queue[c.alarmPlace-1].at = at
	heap.Fix(&a.queue, int(c.alarmPlace-1))
	a.fireBy(at)
}

// fireBy never puts the timer off: firing early costs less than moving it for each connection.
func (a *alarms) fireBy(at instant) {
	if at < a.due {
		a.due = at
		a.timer.Reset(time.Duration(at - clock.Now()))
	}
}

func (a *alarms) of(c *Conn) (at instant, set bool) {
	if c.alarmPlace == 0 {
		return 0, false
	}
	return a.queue[c.alarmPlace-1].at, true
}

func (a *alarms) remove(c *Conn) {
	if c.alarmPlace != 0 {
		heap.Remove(&a.queue, int(c.alarmPlace-1))
	}
}

func (w *worker) ringAlarms() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	a, moment := &w.alarms, clock.Now()
	a.due = never
	for rung := 0; rung < alarmsAtOnce && len(a.queue) > 0 && a.queue[0].at <= moment; rung++ {
		c := a.queue[0].conn
		a.remove(c)
		c.onAlarm()
	}
	if len(a.queue) > 0 {
		a.fireBy(a.queue[0].at)
	}
}

// An alarmQueue is a heap. Each connection knows its place in it, counted from one.
type alarmQueue []alarm

func (q *alarmQueue) Len() int           { return len(*q) }
func (q *alarmQueue) Less(i, j int) bool { return (*q)[i].at < (*q)[j].at }

func (q *alarmQueue) Swap(i, j int) {
	all := *q
	all[i], all[j] = all[j], all[i]
	all[i].conn.alarmPlace, all[j].conn.alarmPlace = int32(i+1), int32(j+1)
}

// Push is not used, since it would put each alarm on Go's heap.
func (q *alarmQueue) Push(added any) { *q = append(*q, added.(alarm)) }

func (q *alarmQueue) Pop() any {
	all, last := *q, len(*q)-1
	all[last].conn.alarmPlace, all[last].conn = 0, nil
	*q = all[:last]
	return nil
}
