package watch

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, settle time.Duration) *Watcher {
	w, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.settle = settle
	return w
}

func follow(t *testing.T, w *Watcher, path string) *File {
	file, err := w.Follow(path)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func shell(t *testing.T, dir, script string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-ec", script)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
}

// expect waits for a report after which the file holds want, or with "" is gone.
func expect(t *testing.T, file *File, want string) {
	t.Helper()
	for timeout := time.After(30 * time.Second); ; {
		select {
		case <-file.Changed:
			if content, _ := os.ReadFile(file.path); string(content) == want {
				return
			}
		case <-timeout:
			t.Fatalf("no report of %q", want)
		}
	}
}

func TestEveryWayOfReplacingAFileIsReported(t *testing.T) {
	const plain = "mkdir d; printf a >d/f"
	for name, test := range map[string]struct{ before, change string }{
		"write in place":      {plain, "printf b >d/f"},
		"rename":              {plain, "printf b >d/new; mv d/new d/f"},
		"delete and create":   {plain, "rm d/f; printf b >d/f"},
		"directory made anew": {plain, "rm -r d; mkdir d; printf b >d/f"},
		"directory swapped":   {plain, "mkdir e; printf b >e/f; mv d old; mv e d"},
		"nothing there yet":   {":", "mkdir d; printf b >d/f"},
		"hard link":           {plain + "; mkdir e; ln d/f e/f", "printf b >e/f"},
		"target of a link":    {"mkdir d e; printf a >e/f; ln -s ../e/f d/f", "printf b >e/new; mv e/new e/f"},
		"link swapped":        {`mkdir d e; printf a >e/1; printf b >e/2; ln -s "$PWD/e/1" d/f`, `ln -sf "$PWD/e/2" d/f`},
		"loop of links":       {"mkdir d; ln -s f d/f", "rm d/f; printf b >d/f"},
		"Kubernetes volume": {
			"mkdir -p d/1; printf a >d/1/f; ln -s 1 d/..data; ln -s ..data/f d/f",
			"mkdir d/2; printf b >d/2/f; ln -s 2 d/new; mv -T d/new d/..data; rm -r d/1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			shell(t, dir, test.before)
			file := follow(t, open(t, 10*time.Millisecond), filepath.Join(dir, "d/f"))
			shell(t, dir, test.change)
			expect(t, file, "b")
			shell(t, dir, "printf c >d/f")
			expect(t, file, "c")
			shell(t, dir, "rm d/f")
			expect(t, file, "")
		})
	}
}

func TestAChangeIsHeldBackUntilItSettles(t *testing.T) {
	dir := t.TempDir()
	w := open(t, time.Hour)
	file, neighbour := follow(t, w, filepath.Join(dir, "f")), follow(t, w, filepath.Join(dir, "g"))
	shell(t, dir, "printf half >f")
	settling := func(f *File) bool {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		return !f.deadline.IsZero()
	}
	for !settling(file) {
		time.Sleep(time.Millisecond)
	}
	if len(file.Changed) > 0 || settling(neighbour) {
		t.Error("a change was reported at once, or for another file")
	}
	// The writer has now kept on for as long as the watcher waits.
	w.mutex.Lock()
	file.deadline = time.Now()
	w.mutex.Unlock()
	shell(t, dir, "printf more >>f")
	<-file.Changed
}

func TestClosingAFileEndsOnlyItsOwnWatches(t *testing.T) {
	dir := t.TempDir()
	w := open(t, time.Millisecond)
	first, second := follow(t, w, filepath.Join(dir, "f")), follow(t, w, filepath.Join(dir, "g"))
	first.Close()
	shell(t, dir, "printf a >g")
	expect(t, second, "a")
	second.Close()
	if left := w.inotify.WatchList(); len(left) > 0 {
		t.Errorf("still watching %v", left)
	}
}
