// Package syntax reads nginx's configuration files into a tree of directives, with their includes
// expanded. It knows the grammar, and nothing of what a directive means.
package syntax

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxBytes = 64 << 20 // of all files together, each counted once
	maxFiles = 100_000
	maxWord  = 64 << 10 // nginx itself stops at 4 KiB
	maxDepth = 64       // of blocks and includes together

	// The next two count a file each time it is included, since whoever walks the tree meets it that often.
	maxDirectives = 4_000_000
	maxExpanded   = 512 << 20 // bytes of names and arguments
)

// A Directive is a name and its arguments, ended by a semicolon or a block. The directives of a
// file are shared by all the places that include it, so they must not be changed.
type Directive struct {
	Name    string
	Args    []string     // unquoted; those of an `if` lack the parentheses
	Block   []*Directive // empty for a block of Lua
	IsBlock bool
	File    string
	Line    int // where the name starts
}

// An Error is a fault at a line of a file.
type Error struct {
	File    string
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message) }

func (d *Directive) errorf(format string, args ...any) error {
	return &Error{d.File, d.Line, fmt.Sprintf(format, args...)}
}

// Load reads the file at path, and puts the directives of the files that it includes in place of
// each `include`. Relative includes start at prefix, or at the folder of path if prefix is empty.
// The error is an *Error unless path itself cannot be read.
func Load(path, prefix string) ([]*Directive, error) {
	if prefix == "" {
		prefix = filepath.Dir(path)
	}
	l := newLoader(prefix)
	text, err := l.read(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t, err := l.parseFile(path, text, 0)
	if err != nil {
		return nil, err
	}
	return t.directives, nil
}

// A tree is a list of directives, and its measure with the includes expanded.
type tree struct {
	directives          []*Directive
	count, bytes, depth int
}

type loader struct {
	prefix string
	files  map[string]*tree    // by cleaned path
	globs  map[string][]string // by the include's argument
	open   []string            // the chain of files that are being parsed
	bytes  int                 // read so far
	held   int                 // entries in all lists of directives, and includes followed
}

func newLoader(prefix string) *loader {
	return &loader{prefix: prefix, files: map[string]*tree{}, globs: map[string][]string{}}
}

func (l *loader) parseFile(path, text string, depth int) (*tree, error) {
	key := filepath.Clean(path)
	l.open = append(l.open, key)
	t, err := l.parseBlock(newScanner(path, text), nil, depth)
	l.open = l.open[:len(l.open)-1]
	l.files[key] = t
	return t, err
}

// parseBlock reads to the brace that closes opener, or to the file's end if opener is nil.
func (l *loader) parseBlock(s *scanner, opener *Directive, depth int) (*tree, error) {
	t := &tree{}
	for {
		d, err := s.directive()
		switch {
		case err != nil:
			return nil, err
		case d == nil:
			return t, s.endBlock(opener)
		case d.Name == "include":
			err = l.include(t, d, depth)
		default:
			err = l.add(t, s, d, depth)
		}
		if err != nil {
			return nil, err
		}
	}
}

// add reads the block of d, if it has one, and appends d to t.
func (l *loader) add(t *tree, s *scanner, d *Directive, depth int) error {
	one := tree{directives: []*Directive{d}, count: 1, bytes: len(d.Name)}
	for _, arg := range d.Args {
		one.bytes += len(arg) + 1
	}
	switch {
	case !d.IsBlock:
	case strings.HasSuffix(d.Name, "_by_lua_block"):
		if !s.skipLua() {
			return d.errorf("the block of %q is never closed", d.Name)
		}
	case depth >= maxDepth:
		return tooDeep(d)
	default:
		if d.Name == "if" && !stripParentheses(d) {
			return d.errorf(`the condition of an "if" must stand in parentheses`)
		}
		block, err := l.parseBlock(s, d, depth+1)
		if err != nil {
			return err
		}
		d.Block = block.directives
		one.count += block.count
		one.bytes += block.bytes
		one.depth = block.depth + 1
	}
	return l.extend(t, one, d)
}

// extend appends more to t, and blames d if that passes a limit.
func (l *loader) extend(t *tree, more tree, d *Directive) error {
	t.count += more.count
	t.bytes += more.bytes
	t.depth = max(t.depth, more.depth)
	l.held += max(len(more.directives), 1)
	if t.count > maxDirectives || l.held > 2*maxDirectives || t.bytes > maxExpanded {
		return d.errorf("with its includes expanded, the configuration has more than %d directives or %d MiB", maxDirectives, maxExpanded>>20)
	}
	t.directives = append(t.directives, more.directives...)
	return nil
}

func tooDeep(d *Directive) error {
	return d.errorf("blocks and includes nest more than %d deep", maxDepth)
}

func stripParentheses(d *Directive) bool {
	args, last := d.Args, len(d.Args)-1
	if last < 0 || !strings.HasPrefix(args[0], "(") || !strings.HasSuffix(args[last], ")") {
		return false
	}
	args[0] = args[0][1:]
	args[last] = args[last][:len(args[last])-1]
	if args[last] == "" {
		args = args[:last]
	}
	if len(args) > 0 && args[0] == "" {
		args = args[1:]
	}
	d.Args = args
	return len(args) > 0
}

// include appends to t the directives of the files that d names.
func (l *loader) include(t *tree, d *Directive, depth int) error {
	if d.IsBlock || len(d.Args) != 1 {
		return d.errorf(`"include" takes one file or pattern, and ends with ";"`)
	}
	paths, known := l.globs[d.Args[0]]
	if !known {
		var err error
		paths, err = expand(l.prefix, d.Args[0])
		if err != nil {
			return d.errorf("cannot include %s: %v", d.Args[0], err)
		}
		l.globs[d.Args[0]] = paths
	}
	for _, path := range paths {
		file, err := l.included(path, d, depth+1)
		if err != nil {
			return err
		}
		more := *file
		more.depth++
		if depth+more.depth > maxDepth {
			return tooDeep(d)
		}
		if err := l.extend(t, more, d); err != nil {
			return err
		}
	}
	return nil
}

// included returns the tree of a file that d includes, and reads it only the first time.
func (l *loader) included(path string, d *Directive, depth int) (*tree, error) {
	if t := l.files[path]; t != nil {
		return t, nil
	}
	if first := slices.Index(l.open, path); first >= 0 {
		return nil, d.errorf("a loop of includes: %s -> %s", strings.Join(l.open[first:], " -> "), path)
	}
	if depth > maxDepth {
		return nil, tooDeep(d)
	}
	if len(l.files) >= maxFiles {
		return nil, d.errorf("the configuration has more than %d files", maxFiles)
	}
	text, err := l.read(path)
	if err != nil {
		return nil, d.errorf("cannot include %s: %v", path, err)
	}
	return l.parseFile(path, text, depth)
}

// read returns a file's text. Its errors leave the naming of the file to the caller.
func (l *loader) read(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", withoutPath(err)
	}
	// The main file may be a pipe. An included one would wait for a writer for ever.
	if info.Mode()&fs.ModeNamedPipe != 0 && len(l.open) > 0 {
		return "", errors.New("it is a pipe")
	}
	f, err := os.Open(path)
	if err != nil {
		return "", withoutPath(err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, int64(maxBytes-l.bytes+1)))
	if err != nil {
		return "", withoutPath(err)
	}
	l.bytes += len(text)
	if l.bytes > maxBytes {
		return "", fmt.Errorf("the configuration's files hold more than %d MiB", maxBytes>>20)
	}
	return string(text), nil
}

func withoutPath(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}
