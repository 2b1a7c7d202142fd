//go:build !race

package e2e_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// untraced are the calls that wait, and those of Go's runtime. Their number depends on timing.
const untraced = "/^epoll_p?wait,/^p?poll,/^pselect,/^futex,/nanosleep,timerfd_settime,sched_yield,getpid,tgkill,rt_sigreturn,madvise,clock_gettime"

var (
	tracedCall = regexp.MustCompile(`^\d+ +(\w+)\(`)
	// luckyCall found nothing yet, or woke a thread through an eventfd.
	luckyCall = regexp.MustCompile(`= -1 EAGAIN| (read|write)\(.*= 0x8$`)
)

// The epoll driver makes a system call of each operation that io_uring would batch.
func TestSystemCallsStayWithinTheirBounds(t *testing.T) {
	trace := filepath.Join(rig.TempDir(t), "trace")
	costMeter{
		driver:  "epoll",
		wrapper: []string{rig.Program(t, "strace"), "--follow-forks", "--seccomp-bpf", "--trace=!" + untraced, "--raw=all", "--status=successful,failed", "--output", trace},
		read: func(*rig.Appliance) tally {
			calls := tally{}
			// strace breaks the line of a call that another thread's overlaps.
			text := strings.ReplaceAll(string(must.Get(os.ReadFile(trace))), " <unfinished ...>\n", "")
			for line := range strings.SplitSeq(text, "\n") {
				call := tracedCall.FindStringSubmatch(line)
				if call != nil && !luckyCall.MatchString(line) {
					calls[call[1]]++
				}
			}
			return calls
		},
		within: func(c cost, calls tally) (err error) {
			if len(calls) == 0 {
				return errors.New("the trace shows no calls")
			}
			for name, count := range calls {
				if count > c.calls[name]+slack {
					err = errors.Join(err, fmt.Errorf("%.1f calls of %s, want at most %v", count, name, c.calls[name]))
				}
			}
			return err
		},
	}.checkAll(t)
}
