package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
)

// maxFileSize bounds the configuration file and each file that it names.
const maxFileSize = 4 << 20

var errTooLarge = fmt.Errorf("it is larger than the limit of %s", humanize.IBytes(maxFileSize))

// Options adjusts Load.
type Options struct {
	// As makes relative paths resolve as if the file stood at this path.
	As string
}

// Load reads and checks the file at path, and those that it includes. It opens
// no other file that the configuration names: see ReadSecrets.
func Load(path string, options Options) (*Config, error) {
	text, err := readFile(path)
	if err != nil {
		return nil, Errors{{Position{File: path}, "cannot read the configuration: " + err.Error()}}
	}
	location := path
	if options.As != "" {
		location = options.As
	}
	dir, err := filepath.Abs(filepath.Dir(location))
	if err != nil {
		return nil, Errors{{Position{File: path}, "cannot find the configuration's directory: " + err.Error()}}
	}
	files := diskTree{path: append([]byte(nil), text...)}
	return build(Sources{Main: path, Dir: dir, Files: files}, files)
}

// Parse builds a Config from its text alone, without touching the disk.
func Parse(sources Sources) (*Config, error) {
	text, found := sources.Files[sources.Main]
	if !found {
		return nil, Errors{{Position{File: sources.Main}, "the stored configuration lacks this file's text"}}
	}
	if len(text) == 0 {
		sources.Files = map[string][]byte{sources.Main: nil} // as it comes back from gob
	}
	return build(sources, newStoredTree(sources.Files))
}

func build(sources Sources, files fileTree) (*Config, error) {
	d := newDecoder(sources, files)
	main := &origin{decoder: d, dir: sources.Dir, content: sources.Files[sources.Main]}
	return d.decode(main.readYAML(sources.Main, ""))
}

// Quick builds the configuration of `run --listen --to --interface`: one
// listener, of the server's protocol, with one proxy route. nic may be empty.
// Its positions name the flags.
func Quick(listen, to, nic string) (*Config, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, Errors{{Position{File: "--listen"}, "cannot find the working directory: " + err.Error()}}
	}
	d := newDecoder(Sources{Dir: dir}, storedTree{})
	flag := func(name, value string) *node {
		return &node{origin: &origin{decoder: d, dir: dir}, position: Position{File: name}, kind: scalar, text: value}
	}
	object := func(entries ...entry) *node {
		first := entries[0].value
		return &node{origin: first.origin, position: first.position, kind: mapping, entries: entries}
	}
	pair := func(key string, value *node) entry { return entry{flag(value.position.File, key), value} }

	target := flag("--to", to)
	server, ok := parse(target, parseServerURL)
	if !ok {
		return nil, Errors(d.errors)
	}
	root := object(pair("listeners", object(
		pair("address", flag("--listen", listen)),
		pair("protocol", flag("--to", server.kind())),
		pair("routes", object(pair("proxy", target))))))
	if nic != "" {
		root.entries = append(root.entries, pair("interfaces", flag("--interface", nic)))
	}
	return d.decode(root)
}

// readFile returns at most maxFileSize bytes. Its errors leave the path to the caller.
func readFile(path string) (text []byte, err error) {
	defer func() {
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathError.Err
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err = io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, errTooLarge
	}
	return text, err
}
