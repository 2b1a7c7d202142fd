package files

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
)

func link(t *testing.T, root string, targets map[string]string) {
	t.Helper()
	for name, target := range targets {
		if err := os.Symlink(target, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
}

// kindOrError is what Stat says, in a word.
func kindOrError(t *testing.T, folder *Folder, path string) string {
	kind, err := folder.Stat(asking(t.Context()), []byte(path))
	if errors.Is(err, ErrMissing) {
		return "missing"
	}
	if err != nil {
		return err.Error()
	}
	return map[Kind]string{Regular: "file", Directory: "folder"}[kind]
}

func TestLinksAreFollowedAsFarAsTheRuleAllows(t *testing.T) {
	root := trap(t).Root
	base := filepath.Dir(root)
	link(t, base, map[string]string{"current": root})
	link(t, root, map[string]string{
		"absolute": root + "/a", "folder": root + "/d", "through": base + "/current/d/a", "back": "../root/a", "self": root,
		"out": base + "/a", "chain": root + "/out", "dangling": root + "/none", "loop": root + "/loop",
	})
	inside, anywhere := NewFolder(Options{Root: base + "/current"}), NewFolder(Options{Root: root, AnyLink: true})
	for path, want := range map[string]string{
		"/absolute": "file file", "/folder": "folder folder", "/folder/a": "file file", "/through": "file file", "/back": "file file",
		"/self/self/a": "file file", strings.Repeat("/self", maxLinks+1) + "/a": "missing file",
		"/out": "missing file", "/chain": "missing file", "/up/a": "missing file", "/up/root/a": "missing file",
		"/dangling": "missing missing", "/loop": "missing missing", "/folder/.a": "missing missing", "/../a": "missing missing",
	} {
		for i, folder := range []*Folder{inside, anywhere} {
			want := strings.Fields(want)[i]
			file, err := folder.Open(asking(t.Context()), []byte(path))
			if err == nil {
				file.Close()
			}
			if got := kindOrError(t, folder, path); got != want || (err == nil) != (want == "file") {
				t.Errorf("%s with AnyLink %t is %s, and opening gives %v; want %s", path, folder.AnyLink, got, err, want)
			}
		}
	}
}

func TestALinkOutOfTheRootIsLoggedButNotOften(t *testing.T) {
	withOldFiles(t, map[string]string{"a": "one"}, func(t *testing.T, folder *Folder, root string) {
		var log bytes.Buffer
		folder.Logger = slog.New(slog.NewTextHandler(&log, nil))
		link(t, root, map[string]string{"out": "..", "a.gz": ".."})
		ask := func(path string, lines int) {
			t.Helper()
			_, _ = folder.Open(asking(t.Context()), []byte(path))
			if strings.Count(log.String(), "symlinks: any") != lines || strings.Count(log.String(), "path=/out") != lines {
				t.Fatalf("after %s the log is %q, want %d lines", path, &log, lines)
			}
		}
		ask("/none", 0)
		ask("/a", 0)
		ask("/out/a", 1)
		ask("/out/b", 1)
		time.Sleep(warningPause)
		ask("/out", 2)
	})
}

func TestStatSeesPHPSourceAndEveryChange(t *testing.T) {
	withOldFiles(t, map[string]string{"a.php": "", ".b.php": "", "c.sql": ""}, func(t *testing.T, _ *Folder, root string) {
		folder := NewFolder(Options{Root: root, Hidden: Hidden{Patterns: []string{"*.sql"}}})
		want := func(path, want string) {
			t.Helper()
			time.Sleep(time.Nanosecond)
			if got := kindOrError(t, folder, path); got != want {
				t.Errorf("%q is %s, want %s", path, got, want)
			}
		}
		must.Succeed(t, syscall.Mkfifo(root+"/fifo", 0o600))
		for _, path := range []string{"/a.php/", "/a.php/x", "/a.php\x00", "/.b.php", "/c.sql", "/fifo", strings.Repeat("/n", 400)} {
			want(path, "missing")
		}
		want("", "folder")
		want("/", "folder")
		want("/a.php", "file")
		if _, err := folder.Open(asking(t.Context()), []byte("/a.php")); !errors.Is(err, ErrMissing) {
			t.Errorf("opening the source gives %v", err)
		}
		must.Succeed(t, errors.Join(os.Remove(root+"/a.php"), os.Mkdir(root+"/a.php", 0o700)))
		want("/a.php", "folder")
		must.Succeed(t, errors.Join(os.Remove(root+"/a.php"), os.Symlink("..", root+"/a.php")))
		want("/a.php", "missing")
	})
}

func TestKeptAndMissingPathsAllocateNothing(t *testing.T) {
	withOldFiles(t, map[string]string{"a": "one"}, func(t *testing.T, folder *Folder, _ string) {
		folder.OftenMissing = true
		r, paths := asking(t.Context()), [][]byte{[]byte("/a"), []byte("/none"), []byte("/a/b")}
		allocations := testing.AllocsPerRun(10, func() {
			for _, path := range paths {
				_, _ = folder.Stat(r, path)
				_, _ = folder.Open(r, path)
				_, _ = folder.OpenFallback(r, path)
			}
		})
		if allocations != 0 {
			t.Errorf("%v allocations", allocations)
		}
	})
}

var anchor = regexp.MustCompile(`<a href="([^"]*)">([^<]*)</a>`)

func TestAnyNameIsListedAsTextAndLinksToItself(t *testing.T) {
	base := must.Get(url.Parse("http://a/d/"))
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "<", ">", `"`, "'", "&", "%41", "%s", "+", " ", "?", "#", ":", "\n", "é", "\xff"}), 1, 6)
	plain := renderListing("/", []row{{name: "a"}}, false)
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(pieces.Draw(t, "pieces"), "")
		page := renderListing(name, []row{{name: name}}, false)
		links := anchor.FindAllStringSubmatch(string(page), -1)
		target, err := base.Parse(html.UnescapeString(links[1][1]))
		if err != nil || target.Path != "/d/"+name || html.UnescapeString(links[1][2]) != strings.ToValidUTF8(name, "\uFFFD") {
			t.Fatalf("%q is listed as %q: %v", name, links[1], err)
		}
		const tagsOfParentRow = 10
		if bytes.Count(page, []byte("<")) != bytes.Count(plain, []byte("<"))+tagsOfParentRow {
			t.Fatalf("%q adds markup: %s", name, page)
		}
	})
}

func TestAListingIsBoundedAndSaysSo(t *testing.T) {
	root := t.TempDir()
	folder := NewFolder(Options{Root: root, Browse: true})
	write(t, root, "a", "")
	made := 1
	for _, count := range []int{maxListed, maxListed + 1} {
		for ; made < count; made++ {
			must.Succeed(t, os.Link(root+"/a", fmt.Sprint(root, "/", made)))
		}
		page := string(must.Get(folder.List(asking(t.Context()), []byte("/"), "/")))
		if links, cut := strings.Count(page, "<a "), strings.Contains(page, "incomplete"); links != maxListed || cut != (count > maxListed) {
			t.Errorf("%d entries give %d links, and incomplete is %t", count, links, cut)
		}
	}
}
