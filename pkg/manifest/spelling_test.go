package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

type fields = map[string]any

const pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n"
const podJSON = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// asKubectl decodes text with the libraries that kubectl uses, in the way that it does.
func asKubectl(text string) (objects []fields, err error) {
	decoder := kyaml.NewYAMLOrJSONDecoder(transform.NewReader(strings.NewReader(text), unicode.BOMOverride(unicode.UTF8.NewDecoder())), 4096)
	for {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(raw.Raw) == 0 || string(raw.Raw) == "null" {
			continue
		}
		decoded, _, err := unstructured.UnstructuredJSONScheme.Decode(raw.Raw, nil, nil)
		switch decoded := decoded.(type) {
		case *unstructured.Unstructured:
			objects = append(objects, decoded.Object)
		case *unstructured.UnstructuredList:
			for _, item := range decoded.Items {
				objects = append(objects, item.Object)
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

func readAllOf(t testing.TB, text string) []*Object {
	t.Helper()
	objects, errs := Read("f", strings.NewReader(text))
	if len(errs) > 0 {
		t.Fatalf("Read: %v", errs)
	}
	return objects
}

func contents(objects []*Object) (all []fields) {
	for _, o := range objects {
		all = append(all, o.Object)
	}
	return all
}

func utf16(text string, order unicode.Endianness) string {
	return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text))
}

func indented(text string) string {
	return regexp.MustCompile(`(?m)^(.)`).ReplaceAllString(text, "  $1")
}

func spellings() map[string]string {
	text := string(must(os.ReadFile("testdata/objects.yaml")))
	objects := must(asKubectl(text))
	each := func(separator string, spell func(fields) string) string {
		var parts []string
		for _, object := range objects {
			parts = append(parts, spell(object))
		}
		return strings.Join(parts, separator)
	}
	asYAML := func(object fields) string { return string(must(yaml.Marshal(object))) }
	asJSON := func(object fields) string { return string(must(json.Marshal(object))) }
	typed := func(o fields) fields {
		return fields{"apiVersion": o["apiVersion"], "kind": fmt.Sprint(o["kind"], "List"), "items": []any{o}}
	}
	bare := func(o fields) fields {
		list, item := typed(o), runtime.DeepCopyJSON(o)
		delete(item, "apiVersion")
		delete(item, "kind")
		list["items"] = []any{item}
		return list
	}
	list := fields{"apiVersion": "v1", "kind": "List", "items": objects}
	crlf, listJSON := strings.ReplaceAll(text, "\n", "\r\n"), string(must(json.MarshalIndent(list, "", "\t")))
	return map[string]string{
		"clean":             text,
		"UTF-8 BOM":         byteOrderMark + text,
		"BOM per document":  each("---\n", func(o fields) string { return byteOrderMark + asYAML(o) }),
		"CRLF":              crlf,
		"CRLF twice":        strings.ReplaceAll(crlf, "\n", "\r\n"),
		"UTF-16 LE":         utf16(crlf, unicode.LittleEndian),
		"UTF-16 BE":         utf16(text, unicode.BigEndian),
		"no final newline":  strings.TrimSuffix(text, "\n"),
		"separator comment": "--- # first\n" + each("---#next\n---  \t\n", asYAML),
		"dots":              each("...\n---\n", asYAML) + "...\n# end\n",
		"YAML 1.1":          strings.NewReplacer("false", "OFF", "true", "yes", "replicas: 2", "replicas: 0x2").Replace(text),
		"empty documents":   "---\n" + each("---\nnull\n---\n~\n---\n\n---\n# off\n---\n---\n", asYAML) + "---",
		"Helm":              each("", func(o fields) string { return "---\n# Source: chart/a.yaml\n" + asYAML(o) }),
		"indented":          each("---\n", func(o fields) string { return indented(asYAML(o)) }),
		"tabs":              regexp.MustCompile(`(?m)^(apiVersion|kind): (.*)`).ReplaceAllString(text, "$1:\t$2\t# aligned"),
		"flow":              each("\n---\n", func(o fields) string { return regexp.MustCompile(`"(\w+)":`).ReplaceAllString(asJSON(o), "$1: ") }),
		"tagged":            strings.Replace(text, "replicas: 2", `"replicas": !!int "2"`, 1),
		"anchors":           strings.NewReplacer("\n  labels: {", "\n  labels: &l {", `Labels: {app: train, team: "010"}`, "Labels: *l").Replace(text),
		"merge key": each("---\n", func(o fields) string {
			return "<<:\n" + indented(strings.Replace(asYAML(o), "kind: ", "kind: X", 1)) + fmt.Sprintln("kind:", o["kind"])
		}),
		"List":              asYAML(list),
		"typed lists":       each("---\n", func(o fields) string { return asYAML(typed(o)) }),
		"bare items":        each("---\n", func(o fields) string { return asYAML(bare(o)) }),
		"bare JSON items":   each("\n", func(o fields) string { return asJSON(bare(o)) }),
		"empty List":        "apiVersion: v1\nkind: List\nitems: []\n---\n" + text,
		"JSON List":         strings.NewReplacer("/", `\/`, "🚀", `\ud83d\ude80`, `"kind"`, `"\u006bind"`).Replace(listJSON),
		"JSON List, a line": asJSON(list),
		"JSON List, UTF-16": utf16(strings.ReplaceAll(listJSON, "\n", "\r\n"), unicode.LittleEndian),
		"JSON stream":       each("\n", asJSON),
		"JSON unspaced":     each("", asJSON),
		"JSON documents":    each("\n---\n", asJSON),
		"JSON then YAML":    asJSON(objects[0]) + "\n---\n" + asYAML(objects[1]) + "---\n" + asYAML(objects[2]),
		"trailing comma":    strings.TrimSuffix(asJSON(list), "}") + ",}",
	}
}

func TestSpellingsGiveKubectlsObjects(t *testing.T) {
	all := spellings()
	clean := must(asKubectl(all["clean"]))
	for name, text := range all {
		t.Run(name, func(t *testing.T) {
			objects := readAllOf(t, text)
			for _, want := range [][]fields{clean, must(asKubectl(text))} {
				if diff := cmp.Diff(want, contents(objects)); diff != "" {
					t.Errorf("objects (-want +got):\n%s", diff)
				}
			}
			for _, o := range objects {
				if len(o.Warnings) > 0 {
					t.Errorf("warnings on a clean file: %v", o.Warnings)
				}
			}
			if quote := objects[0].Quote(objects[0].Line("spec.replicas")); !strings.Contains(quote, "replicas") && !strings.HasSuffix(quote, "…") {
				t.Errorf("the line of spec.replicas is %q", quote)
			}
			if diff := cmp.Diff(clean, scanned(t, text)); diff != "" {
				t.Errorf("Scan (-want +got):\n%s", diff)
			}
		})
	}
}

func TestScalarsAreTypedAsByKubectl(t *testing.T) {
	const scalars = `y No OFF 0644 0o644 089 0x1F 1_000 1e3 1.10 10.0 -0.0 1e18 1e19 1e21 1e-7 2001-01-01 1:30 9007199254740993
		9223372036854775808 99999999999999999999 1234567890123456789.0 ~ "a" [] {} [1.0,{1.5:2}]`
	inputs := []string{pod + "x: !!binary /2H/\n", pod + "x: {1.5: a, 0x10: b, no: c, .inf: d}\n", podJSON[:len(podJSON)-1] + `, "x": [10.0, 1e3, 7, -0, "\ud800"]}`}
	for scalar := range strings.FieldsSeq(scalars) {
		inputs = append(inputs, pod+"x: "+scalar+"\n")
	}
	for _, text := range inputs {
		if diff := cmp.Diff(must(asKubectl(text)), contents(readAllOf(t, text))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", text, diff)
		}
	}
}

// largeLists are past the size at which a List is read an item at a time. Their last item is named last.
func largeLists() map[string]string {
	const head, last = "apiVersion: v1\nitems:\n", "- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: last\n"
	item := "- apiVersion: v1\n  kind: Pod\n# between\n  metadata: {name: a}\n  spec:\n    script: |\n      - " + strings.Repeat("x", 3000) + "\n"
	items, tail := strings.Repeat(item, largeList/len(item)+1), "kind: List\nmetadata: {resourceVersion: \"\"}\n"
	return map[string]string{
		"plain":            head + items + last + tail,
		"CRLF":             strings.ReplaceAll(head+items+last+tail, "\n", "\r\n"),
		"indented items":   tail + head + indented(items+last),
		"shared anchor":    head + "- {apiVersion: &v v1, kind: Pod}\n" + items + strings.Replace(last, "v1", "*v", 1) + tail,
		"dash in a string": head + items + "- apiVersion: v1\n  kind: Pod\n  x: \"a\n- b\"\n" + last + tail,
		"key in a string":  head + items + "- apiVersion: v1\n  kind: Pod\n  x: \"a\nb: c\"\n" + last + tail,
	}
}

func TestLargeLists(t *testing.T) {
	for name, text := range largeLists() {
		t.Run(name, func(t *testing.T) {
			objects, want := readAllOf(t, text), must(asKubectl(text))
			if !cmp.Equal(want, contents(objects)) || !cmp.Equal(want, scanned(t, text)) {
				t.Error("the objects differ from kubectl's")
			}
			before, _, _ := strings.Cut(text, "name: last")
			last, line := objects[len(objects)-1], strings.Count(before, "\n")+1
			if last.Line("metadata.name") != line || last.Source.Line != line-3 {
				t.Errorf("the last item is at %d and its name at %d, want %d and %d", last.Source.Line, last.Line("metadata.name"), line-3, line)
			}
		})
	}
}
