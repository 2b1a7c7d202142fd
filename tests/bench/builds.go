package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// The peers' programs.
const (
	nginx   = "nginx"
	haproxy = "haproxy"
	h2o     = "h2o"
)

// A build is one binary of a peer. The zero value suits a contender that has no builds.
type build struct{ path, version string }

// builds holds those that the flags name, by program.
type builds map[string][]build

var (
	versionPattern = regexp.MustCompile(`\d+\.\d+`)
	buildPattern   = regexp.MustCompile(` \d+\.\d+| \(.*\)`)
)

func newBuild(path string) (build, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return build{}, err
	}
	output, err := exec.Command(path, "-v").CombinedOutput()
	if err != nil {
		return build{}, fmt.Errorf("%s -v: %w\n%s", path, err, output)
	}
	version := versionPattern.Find(output)
	if version == nil {
		return build{}, fmt.Errorf("%s -v names no version: %q", path, output)
	}
	return build{path, string(version)}, nil
}

func installed(l *lab, program string) build {
	b, err := newBuild(rig.Program(l, program))
	must.Succeed(l, err)
	return b
}

func (all builds) add(program, path string) error {
	b, err := newBuild(path)
	if err == nil {
		all[program] = append(all[program], b)
	}
	return err
}

// of returns the installed build, and then the others.
func (all builds) of(l *lab, program string) []build {
	if program == "" {
		return []build{{}}
	}
	return append([]build{installed(l, program)}, all[program]...)
}

// label puts the version after the first word of a name.
func (b build) label(name string) string {
	if b.version == "" {
		return name
	}
	program, rest, _ := strings.Cut(name, " ")
	return strings.TrimSpace(program + " " + b.version + " " + rest)
}

// sameButForBuild compares two labels without their versions, and without any remarks in brackets.
func sameButForBuild(a, b string) bool {
	return buildPattern.ReplaceAllString(a, "") == buildPattern.ReplaceAllString(b, "")
}

// loadStream is the directive that loads nginx's stream module. A build that has no such file must have it built in.
func (b build) loadStream() string {
	module := filepath.Join(filepath.Dir(b.path), "../lib/nginx/modules/ngx_stream_module.so")
	if _, err := os.Stat(module); err != nil {
		return ""
	}
	return "load_module " + module + ";"
}
