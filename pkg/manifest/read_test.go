package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// A remark is an input with the one error or warning that it should get.
type remark struct {
	text string
	line int
	says string
}

const listHead = "apiVersion: v1\nkind: List\nitems:\n"

var refusals = map[string]remark{
	"boolean label":         {pod + "  labels:\n    a: b\n    x.io/inject: yes\n", 7, `label x.io/inject is a boolean, but label values must be strings / quote it: "yes"`},
	"number annotation":     {pod + "  annotations: {port: 010}\n", 5, `annotation port is a number, but annotation values must be strings / quote it: "010"`},
	"number namespace":      {pod + "  namespace: 8080\n", 5, "metadata.namespace is a number"},
	"labels as a list":      {pod + "  labels:\n  - a: b\n", 5, "metadata.labels is a list"},
	"metadata as text":      {"apiVersion: v1\nkind: Pod\nmetadata:\n  name:a\n", 3, "metadata is text"},
	"JSON label":            {"{\"apiVersion\": \"v1\", \"kind\": \"Pod\",\n\"metadata\": {\"labels\": {\n\"a\": 1}}}", 3, "label a is a number"},
	"tab":                   {pod + "spec:\n\tx: 1\n", 6, "tab"},
	"tab after a value":     {pod + "\tnamespace: b\n", 5, "tab"},
	"template value":        {pod + "  namespace: {{ .Release.Namespace }}\n", 5, "template"},
	"template with suffix":  {pod + "  namespace: {{ .Values.x }}-a\n", 5, "template"},
	"template action":       {pod + "{{- if .Values.x }}\nspec: {}\n{{- end }}\n", 5, "template"},
	"template include":      {pod + "  labels:\n    {{- include \"labels\" . | nindent 4 }}\n", 6, "template"},
	"template first":        {"{{- if .Values.x }}\n" + pod, 1, "template"},
	"template in JSON":      {"{\"kind\": \"Pod\",\n\"x\": {{- .x }}}", 2, "template"},
	"UTF-16 with no BOM":    {utf16(pod, unicode.LittleEndian)[2:], 1, "UTF-16"},
	"UTF-32":                {"\xff\xfe\x00\x00a\x00\x00\x00", 1, "UTF-32"},
	"colour":                {pod + "\x1b[36mspec\x1b[0m: {}\n", 5, "colour"},
	"BOM before ---":        {pod + byteOrderMark + "---\n" + pod, 5, "byte-order mark"},
	"directive":             {"%YAML 1.1\n---\n", 1, "directives"},
	"infinity":              {pod + "spec:\n  x: .inf\n", 6, "infinity"},
	"null key":              {pod + "spec:\n  ~: a\n", 6, "keys must be strings"},
	"content after ---":     {"# a\n--- {kind: Pod,\n  a: b}\n", 2, "separator"},
	"four dashes":           {"----\n", 1, "separator"},
	"CR after ---":          {"---\rapiVersion: v1\rkind: Pod\r", 1, "CR alone"},
	"unknown anchor":        {"# a\n---\n" + pod + "spec: *base\n", 7, "*base"},
	"alias to itself":       {pod + "spec: &a\n  b: *a\n", 6, "*a"},
	"merge of text":         {pod + "spec:\n  <<: a\n", 6, "<<"},
	"wrong tag":             {pod + "spec: !!int a\n", 5, "tag"},
	"unclosed quote":        {pod + "a: \"b\nc: d\ne: f\n", 5, "never closed"},
	"unclosed bracket":      {pod + "a: [b\nc: d\ne: f\n", 5, "bracket"},
	"no colon":              {pod + "spec\n\nc: d\n", 5, "no key"},
	"too far in":            {pod + "    namespace: b\n", 5, "indentation"},
	"too far out":           {"---\n" + pod + " namespace: b\n", 6, "indentation"},
	"escaped slash":         {"---\n{\"a\": \"\\/\"}\n", 2, "backslash"},
	"merge conflict":        {pod + "<<<<<<< HEAD\na: b\n", 5, "merge conflict"},
	"code fence":            {"```yaml\n" + pod + "```\n", 1, "code fence"},
	"no-break space first":  {"apiVersion:\u00a0v1\nkind: Pod\n", 1, "no-break"},
	"no-break space later":  {pod + "spec:\u00a0{}\nstatus: {}\n", 5, "no-break"},
	"array":                 {"[" + podJSON + "]", 1, "is a list, not a Kubernetes object"},
	"scalar":                {"\nhello\n", 2, "is text"},
	"empty map":             {"{}", 1, "no apiVersion and no kind"},
	"values file":           {"# values\nreplicas: 2\n", 2, "values"},
	"Helm's progress":       {"Pulled: example.com/chart:1\nDigest: sha256:0\n", 1, "Helm"},
	"miscased kind":         {"apiVersion: v1\nKind: Pod\n", 2, "spell it kind"},
	"miscased apiVersion":   {"kind: Pod\napiversion: v1\n", 2, "spell it apiVersion"},
	"no kind":               {"apiVersion: v1\nmetadata: {name: a}\n", 1, "has no kind"},
	"two slashes":           {"kind: Pod\napiVersion: a/b/c\n", 2, "slash"},
	"nested List":           {listHead + "- apiVersion: v1\n  kind: List\n  items: []\n", 6, "another List"},
	"nested JSON List":      {`{"apiVersion":"v1","kind":"List","items":[` + "\n" + `{"apiVersion":"v1","kind":"List","items":[]}]}`, 2, "another List"},
	"List with no items":    {"apiVersion: v1\nkind: List\n", 2, "no items"},
	"List with null items":  {listHead, 3, "items is empty"},
	"null item":             {listHead + "- null\n", 4, "item of the List is empty"},
	"null JSON item":        {`{"apiVersion":"v1","kind":"List","items":[` + "\nnull]}", 2, "item of the List is empty"},
	"item with no kind":     {listHead + "- metadata: {name: a}\n", 4, "no apiVersion and no kind"},
	"JSON List, no kind":    {`{"apiVersion":"v1","items":[` + podJSON + "]}", 1, "no kind"},
	"items and no object":   {pod + "items: []\n", 5, "top-level items"},
	"JSON cut short":        {"{\"a\": {\n\"b\": 1\n", 2, "ends before"},
	"JSON without a comma":  {"{\"a\": \"x\"\n\"b\": 1}\n", 2, "invalid JSON"},
	"content after nothing": {"null\n...\n" + pod, 3, "ignores"},
	"long scalar":           {pod + "x: " + strings.Repeat("a", maxYAMLText), 1, "size limit of 4 MiB"},
	"large object":          {pod + "x: " + strings.Repeat("a", maxObject), 1, "size limit of 3 MiB"},
	"large JSON":            {`{"x": "` + strings.Repeat("a", maxJSONText) + `"}`, 1, "size limit of 8 MiB"},
	"many values":           {pod + "x: [" + strings.Repeat("a,", maxMarks) + "]", 1, "size limit of 600000"},
	"deep":                  {pod + "x: " + strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1), 1, "limit of 1000 levels"},
	"very deep":             {pod + "x: " + strings.Repeat("[", 20000), 5, "limit of 1000 levels"},
	"very deep JSON":        {strings.Repeat(`{"a":`, 20000), 1, "limit of 1000 levels"},
	"aliases of a long one": {pod + "x: &a " + strings.Repeat("a", 100_000) + "\nz: [" + strings.Repeat("*a,", 500) + "]\n", 6, "alias expansion limit"},
	"nested aliases":        {pod + nestedAliases(9), 12, "alias expansion limit"},
	"fewer nested aliases":  {pod + nestedAliases(5), 1, "alias expansion"},
}

func nestedAliases(levels int) string {
	text := "a0: &a0 lol\n"
	for i := range levels {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	return text
}

func (want remark) check(t *testing.T, line int, message, fix string) {
	t.Helper()
	t.Logf("%d: %s / %s", line, message, fix)
	if line != want.line || !strings.Contains(message+" / "+fix, want.says) || fix == "" {
		t.Errorf("want line %d, %q and a fix", want.line, want.says)
	}
}

func TestRefusals(t *testing.T) {
	for name, want := range refusals {
		t.Run(name, func(t *testing.T) {
			objects, errs := Read("f", strings.NewReader(want.text))
			if len(objects) != 0 || len(errs) != 1 {
				t.Fatalf("got %d objects and errors %v, want one error", len(objects), errs)
			}
			want.check(t, errs[0].Source.Line, errs[0].Message, errs[0].Fix)
		})
	}
}

var surprises = map[string]remark{
	"duplicate key":       {pod + "spec: {a: 1}\nspec: {b: 2}\n", 6, "duplicate key spec: this value replaces the whole of the one on line 5"},
	"duplicate in JSON":   {podJSON[:len(podJSON)-1] + ",\n\"a\": {\"b\": 1,\n\"b\": 2}}", 3, "duplicate key b"},
	"duplicate in item":   {listHead + "- apiVersion: v1\n  kind: Job\n  kind: Pod\n", 6, "duplicate key kind"},
	"duplicate in header": {`{"apiVersion":"v1","kind":"List","items":[` + podJSON + ",\n" + podJSON + "],\n\"kind\":\"List\"}", 3, "duplicate key kind"},
	"joined files":        {pod + "spec: {}\n" + pod, 6, "no --- before it"},
	"late merge":          {pod + "spec:\n  a: 1\n  <<: {a: 2}\n", 7, "<< comes after the key a on line 6"},
	"boolean key":         {pod + "  labels:\n    on: a\n", 6, `key on is submitted as "true"`},
	"octal key":           {pod + "data: {010: a, 80: b}\n", 5, `key 010 is submitted as "8"`},
	"Latin-1":             {pod + "# caf\xe9\nx: caf\xe9\n", 6, "not UTF-8"},
	"after dots":          {pod + "...\n" + pod, 6, "ignores everything from here"},
	"less indented":       {indented(pod) + "spec: {}\n", 5, "ignores everything from here"},
	"CR line ends":        {strings.ReplaceAll(pod+"---\n"+pod, "\n", "\r"), 5, "CR alone"},
	"comment before JSON": {"# pods\n" + podJSON + "\n" + podJSON, 3, "only the first"},
	"items in a non-list": {pod + "items:\n- " + podJSON, 5, "submits its items"},
	"unknown tag":         {pod + "x: !Ref y\n", 5, "!Ref"},
	"placeholder in name": {pod + "  namespace: team-${TEAM}\n", 5, "metadata.namespace has a placeholder"},
	"placeholder image":   {pod + "spec:\n  containers:\n  - args: [\"${A}\"]\n    image: \"{{ .Values.image }}\"\n", 8, "spec.containers[0].image"},
}

func TestWarningsComeWithKubectlsObjects(t *testing.T) {
	for name, want := range surprises {
		t.Run(name, func(t *testing.T) {
			objects := readAllOf(t, want.text)
			if diff := cmp.Diff(must(asKubectl(want.text)), contents(objects)); diff != "" {
				t.Errorf("objects (-want +got):\n%s", diff)
			}
			var warnings []Warning
			for _, o := range objects {
				warnings = append(warnings, o.Warnings...)
			}
			if len(warnings) != 1 {
				t.Fatalf("got warnings %v, want one", warnings)
			}
			want.check(t, warnings[0].Line, warnings[0].Message, warnings[0].Fix)
		})
	}
}

func TestEntriesWithoutAValue(t *testing.T) {
	o := readAllOf(t, pod+"  labels:\n    a:\n    b: c\n  annotations:\n    d:\n")[0]
	if diff := cmp.Diff(fields{"name": "a", "labels": fields{"b": "c"}, "annotations": fields{"d": ""}}, o.Object["metadata"]); diff != "" {
		t.Errorf("metadata (-want +got):\n%s", diff)
	}
	if len(o.Warnings) != 1 || o.Warnings[0].Field != "metadata.labels[a]" || o.Warnings[0].Line != 6 {
		t.Errorf("got warnings %v, want one on the label", o.Warnings)
	}
}

func TestBrokenDocumentHidesNoOther(t *testing.T) {
	for name, tc := range map[string]struct {
		text           string
		objects, fault []int
	}{
		"YAML":           {pod + "---\na: [\n---\n# b\n" + pod, []int{1, 9}, []int{6}},
		"bad separator":  {pod + "--- x\n" + pod, []int{1, 6}, []int{5}},
		"first in JSON":  {"{\"a\" 1}\n" + podJSON, []int{2}, []int{1}},
		"second in JSON": {podJSON + "\n{\"a\": \"b\"\n" + podJSON, []int{1, 3}, []int{3}},
		"JSON then ---":  {podJSON + podJSON + "\n---\n" + pod, []int{1, 1, 3}, []int{2}},
		"an item":        {listHead + "- 1\n- " + podJSON, []int{5}, []int{4}},
		"empty file":     {"", nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			objects, errs := Read("f", strings.NewReader(tc.text))
			var starts, faults []int
			for _, o := range objects {
				starts = append(starts, o.Source.Line)
			}
			for _, err := range errs {
				faults = append(faults, err.Source.Line)
			}
			if !cmp.Equal(tc.objects, starts) || !cmp.Equal(tc.fault, faults) {
				t.Errorf("objects at %v and errors %v, want %v and %v", starts, errs, tc.objects, tc.fault)
			}
		})
	}
}

func TestErrorShowsItsLine(t *testing.T) {
	_, errs := Read("train.yaml", strings.NewReader(pod+"  labels:\n    inject: true\n"))
	if len(errs) != 1 || errs[0].Error() != "train.yaml:6: label inject is a boolean, but label values must be strings" || errs[0].Quote != "    inject: true" {
		t.Errorf("got %#v", errs)
	}
}

func TestLine(t *testing.T) {
	inYAML := readAllOf(t, spellings()["clean"])[0]
	merged := readAllOf(t, pod+"base: &base\n  a: 1\n  b: \"x\u2028y\"\nspec:\n  <<: *base\n  b: 2\n  b: 3\n")[0]
	inJSON := readAllOf(t, "\n"+podJSON+"\n"+`{"apiVersion":"v1","kind":"PodList","items":[`+"\n{\n\"spec\": [\n1,\n{\"name\": \"b\",\n\"c\": 2}]}]}")[1]
	for _, tc := range []struct {
		object *Object
		field  string
		want   int
	}{
		{inYAML, "", 1},
		{inYAML, "status.phase", 1},
		{inYAML, "metadata.annotations[grove.io/auto-mnnvl]", 8},
		{inYAML, "metadata.annotations.grove.io/auto-mnnvl", 8},
		{inYAML, "spec.template.spec.containers[0].image", 21},
		{inYAML, "spec.template.spec.containers[main].resources.limits.nvidia.com/gpu", 24},
		{inYAML, "spec.template.spec.containers[7].image", 19},
		{inYAML, "spec.replicas.deeper", 11},
		{merged, "spec.a", 6},
		{merged, "spec.b", 11},
		{inJSON, "kind", 4},
		{inJSON, "spec[b].c", 8},
		{&Object{Source: Source{"f", 3}}, "spec", 3},
	} {
		if got := tc.object.Line(tc.field); got != tc.want {
			t.Errorf("Line(%q) = %d, want %d", tc.field, got, tc.want)
		}
	}
}

func TestQuoteCutsALongLine(t *testing.T) {
	o := readAllOf(t, pod+"x: "+strings.Repeat("é", 500))[0]
	if got, want := o.Quote(5), "x: "+strings.Repeat("é", 98)+"…"; got != want {
		t.Errorf("Quote = %q, want %q", got, want)
	}
}
