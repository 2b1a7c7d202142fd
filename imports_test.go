package cutwater_test

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/cutwater/cutwater/"

// layers runs from the top down. A package belongs to the nearest folder named
// here, and imports only from its own layer and from those below.
var layers = []string{
	"scripts",
	"examples",
	"cmd",
	"userspace",
	"userspace/internal",
	"userspace/engine",
	"userspace/engine/internal/uring",
	"protocols",
	"rdma",
	"rdma/verbs",
	"loader",
	"bpf",
	"internal",
	"userspace/await",
	"docs",
}

// depth returns the index of a package's layer, or -1.
func depth(name string) int {
	for folder := name; folder != "."; folder = path.Dir(folder) {
		if index := slices.Index(layers, folder); index >= 0 {
			return index
		}
	}
	return -1
}

func TestImportsPointDownwards(t *testing.T) {
	for line := range strings.Lines(goList(t, "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "./...")) {
		fields := strings.Fields(line)
		importer := strings.TrimPrefix(fields[0], module)
		if depth(importer) < 0 {
			t.Errorf("%s is in no layer", importer)
		}
		for _, field := range fields[1:] {
			if imported, ours := strings.CutPrefix(field, module); ours && depth(imported) < depth(importer) {
				t.Errorf("%s imports %s, which is above it", importer, imported)
			}
		}
	}
}

// The engine process parses clients' bytes, and the supervisor has the privileges. Neither may lean on
// the other's code, not even through a package that both use.
func TestEachProcessKeepsToItsOwnPackages(t *testing.T) {
	const appliance = "userspace/internal/"
	for folder, forbidden := range map[string][]string{
		"proxy":         {appliance + "supervisor", "loader"},
		"supervisor":    {appliance + "proxy"},
		"shared":        {appliance + "supervisor", appliance + "proxy", "loader"},
		"config":        {appliance + "supervisor", appliance + "proxy", "loader"},
		"proxy/routing": {appliance + "proxy/web"},
		"proxy/tcp":     {appliance + "proxy/web"},
		"proxy/rpc":     {appliance + "proxy/web"},
	} {
		for dependency := range strings.FieldsSeq(goList(t, "-deps", "./"+appliance+folder+"/...")) {
			within := func(root string) bool { return strings.HasPrefix(dependency+"/", module+root+"/") }
			if slices.ContainsFunc(forbidden, within) && !within("loader/lists") {
				t.Errorf("%s depends on %s", folder, dependency)
			}
		}
	}
}

func TestBinaryLinksNoTestCode(t *testing.T) {
	if slices.Contains(strings.Fields(goList(t, "-deps", "./cmd/cutwater")), "testing") {
		t.Error("cmd/cutwater depends on package testing")
	}
}

func goList(t *testing.T, arguments ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", append([]string{"list"}, arguments...)...)
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil || len(output) == 0 {
		t.Fatalf("go list printed %d bytes: %v", len(output), err)
	}
	return string(output)
}
