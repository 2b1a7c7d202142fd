package config

import (
	"bytes"
	"fmt"
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/docs"
	"github.com/cutwater/cutwater/userspace/internal/config/schema"
)

// validator also checks the schema against its draft's own.
var validator = sync.OnceValues(func() (*jsonschema.Schema, error) {
	text, err := Schema()
	if err != nil {
		return nil, err
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		return nil, err
	}
	return compiler.Compile("schema.json")
})

// validate sees a file as an editor does, with numbers and booleans for the scalars that look so.
func validate(t fataler, text string) error {
	t.Helper()
	compiled, err := validator()
	expect(t, "the schema's error", err, nil)
	_, text = (&origin{content: []byte(text)}).newSource("")
	text = regexp.MustCompile(`(?m)^%.*`).ReplaceAllString(text, "") // the library knows no %YAML 1.2
	var value any
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return compiled.Validate(value)
}

func expectToFitSchema(t fataler, config *Config) {
	t.Helper()
	const largest = 64 << 10 // larger ones only repeat themselves
	for name, text := range config.Sources.Files {
		if len(text) > largest {
			continue
		}
		if err := validate(t, string(text)); err != nil {
			t.Fatalf("%s is valid, but: %v\n%s", name, err, text)
		}
	}
}

func TestTheProbeLearnsTheFormOfEveryKey(t *testing.T) {
	probeForms().Walk("", func(path string, form *schema.Form) {
		if reflect.DeepEqual(form, &schema.Form{}) {
			t.Errorf("%s is asked for, but not read; read it whatever the values of other keys", path)
		}
	})
}

func TestTheReferenceAndTheDecoderHaveTheSameKeys(t *testing.T) {
	main := probeForms()
	for _, stray := range main.Describe(docs.Configuration, referenceSections) {
		t.Error(stray)
	}
	expect(t, "description", main.Keys["engine"].Keys["stop_timeout"].Description, "how long connections may drain after SIGTERM (default: `30s`)")
	spans := strings.Join(regexp.MustCompile("`[^`\n]+`|(?m)^## .*").FindAllString(docs.Configuration, -1), " ")
	named := regexp.MustCompile(`\w+`).FindAllString(spans, -1)
	main.Walk("", func(path string, form *schema.Form) {
		for key := range form.Keys {
			if !slices.Contains(named, key) {
				t.Errorf("docs/reference/configuration.md lacks %s.%s", path, key)
			}
		}
	})
}

var (
	yamlBlock       = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	disabledExample = regexp.MustCompile(`(?m)^#([a-z]|  [-a-z]|    )`)
	formatVerb      = regexp.MustCompile(`%(\[\d\])?[sqvd]`)
	sampleName      = regexp.MustCompile(`^[^.].*(\.yaml|\.md|\.txtar|_test\.go)$`)
)

// textsIn returns what may be a configuration in a file of the project.
func textsIn(name string, content []byte) (texts []string) {
	switch filepath.Ext(name) {
	case ".yaml":
		texts = append(texts, string(content), disabledExample.ReplaceAllString(string(content), "$1"))
	case ".md":
		for _, block := range yamlBlock.FindAllSubmatch(content, -1) {
			texts = append(texts, string(block[1]))
		}
	case ".txtar":
		for _, file := range txtar.Parse(content).Files {
			texts = append(texts, string(file.Data))
		}
	case ".go":
		var words scanner.Scanner
		words.Init(token.NewFileSet().AddFile(name, -1, len(content)), content, nil, 0)
		for _, kind, word := words.Scan(); kind != token.EOF; _, kind, word = words.Scan() {
			if text, _ := strconv.Unquote(word); kind == token.STRING && strings.Contains(text, ": ") {
				texts = append(texts, fillVerbs(text))
			}
		}
	}
	return texts
}

// fillVerbs guesses at a test's arguments, which are mostly addresses.
func fillVerbs(format string) string {
	port := 1000
	return formatVerb.ReplaceAllStringFunc(format, func(verb string) string {
		if port++; strings.HasSuffix(verb, "d") {
			return strconv.Itoa(port)
		}
		return fmt.Sprintf("127.0.0.1:%d", port)
	})
}

func TestEveryValidConfigurationInTheProjectFitsTheSchema(t *testing.T) {
	project, valid := os.DirFS("../../.."), map[string]int{}
	err := fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !sampleName.MatchString(name) || entry.Name() == "loose_yaml_test.go" {
			return err
		}
		content, err := fs.ReadFile(project, name)
		for _, text := range textsIn(name, content) {
			for _, whole := range []string{text, withRoutes(text)} {
				if config, err := parseString(whole); err == nil {
					valid[filepath.Ext(name)]++
					expectToFitSchema(t, config)
				}
			}
		}
		return err
	})
	expect(t, "error", err, nil)
	t.Log("valid:", valid)
	expect(t, "kinds of file with a valid configuration", len(valid), 4)
}

// A value is put in the place of one in an example, so that each parser meets the others' spellings.
func TestWhateverTheDecoderTakesFitsTheSchema(t *testing.T) {
	values := []string{
		"", "~", "[]", "{}", "[~]", "none", "[none]", "off", "No", "FALSE", "true", "'on'", "0", "1", "'1'", "+1", "007", "1.1", "2", "2.0", "'2.0'",
		"301", "'404'", "67108864", "1.5GiB", "64 mb", "1s", "1.5d", "1d2h3m", "100µs", "1/s", "+5 / 10m", "a", "/a", "[a, 1]", "192.0.2.1",
	}
	value := regexp.MustCompile(`\w: ("[^"]*"|\[[^\[\]{}]*\]|[^\s,\[\]{}"&*]+)`)
	examples := []string{fullExample(t), streamsExample(t), balancersExample}
	rapid.Check(t, func(t *rapid.T) {
		example := rapid.SampledFrom(examples).Draw(t, "example")
		place := rapid.SampledFrom(value.FindAllStringSubmatchIndex(example, -1)).Draw(t, "place")
		for _, other := range rapid.SliceOfN(rapid.SampledFrom(values), 4, 4).Draw(t, "values") {
			if config, err := parseString(example[:place[2]] + other + example[place[3]:]); err == nil {
				expectToFitSchema(t, config)
			}
		}
	})
}

func TestTheSchemaRefusesEveryMisspeltKey(t *testing.T) {
	for _, example := range []string{fullExample(t), streamsExample(t), balancersExample} {
		misspelt := 0
		for _, key := range regexp.MustCompile(`[a-z_]+:\s`).FindAllStringIndex(example, -1) {
			text := example[:key[0]] + "z" + example[key[0]:]
			if _, err := parseString(text); err == nil || !strings.Contains(err.Error(), "unknown key") {
				continue // the key is the user's to choose
			}
			misspelt++
			if validate(t, text) == nil {
				t.Errorf("z%s fits", example[key[0]:key[1]])
			}
		}
		expect(t, "some key was misspelt", misspelt > 0, true)
	}
}

func TestTheSchemaRefusesWrongKinds(t *testing.T) {
	texts := []string{
		"listner: []", "engine: 4", "engine: [a]", "engine: {workers: many}", "engine: {workers: 0}", "engine: {workers: 1.5}", "engine: {workers: [1]}",
		"engine: {driver: iouring}", "engine: {driver: none}", "engine: {user: {a: b}}", "engine: {user: }", "engine: {stop_timeout: 30}",
		"engine: {memory: 10m}", "engine: {x-a: 1}", "listeners: [{name: a}]", "listeners: [':80']", "interfaces: [[eth0]]",
		"interfaces: {include: a, name: b}", "upstreams: [a]", "upstreams: {a: {servers: a, queue: true}}", "upstreams: {a: {servers: a, queue: {length: a}}}",
		"engine: {}\nroutes: []",
		// As included files:
		"- {path: /a, proxi: a}", "{host: a, routes: [{compress: 3}]}", "[[a]]",
	}
	for _, route := range []string{
		"compress: maybe", "limit: 5", "limit: {requests: {burst: 1}}", "redirect: {to: /, status: 200}", "respond: ok", "access_log: /a",
		"request_headers: {statuses: 200}", "request_headers: {set: {A: {b: c}}}", "routes: [{routes: [{buffer: some}]}]",
	} {
		texts = append(texts, withRoutes(route))
	}
	for _, text := range texts {
		if validate(t, text) == nil {
			t.Errorf("this fits: %s", text)
		}
	}
}

func TestAFileThatAnyListIncludesFitsTheSchema(t *testing.T) {
	const main = `
interfaces: {include: nics}
trusted_proxies: [{include: [empty, address]}]
firewall: {rules: {include: rule}, feeds: {include: feeds}}
listeners: {include: listener}
upstreams: {app: {servers: {include: servers}}}`
	files := map[string][]byte{}
	for name, text := range map[string]string{
		"main": main, "empty": "", "address": "192.0.2.1", "nics": "[eth0, {name: eth1}]", "rule": "{interfaces: eth0, action: pass}",
		"feeds": "- /a\n- source: /b", "listener": "{address: ':80', routes: {include: sites}}", "sites": "include: site",
		"site": "{access_log: none, proxy: app, request_headers: {include: edits}}", "edits": "set: {A: 1}", "servers": "- url: http://a",
	} {
		files["/"+name] = []byte(text)
	}
	config, err := Parse(Sources{Main: "/main", Dir: "/", Files: files})
	expect(t, "error", err, nil)
	expectToFitSchema(t, config)
}
