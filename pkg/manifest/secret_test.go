package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n"

var secrets = map[string]string{
	"block":            secret + "data:\n  a: hunter2 # was hunter2\n  # b: hunter2\n",
	"block scalar":     secret + "stringData:\n  a: |\n    hunter2: hunter2\n    kind: hunter2\n",
	"flow":             "{apiVersion: v1, kind: Secret, data: {a: hunter2,\n  b: hunter2}}",
	"JSON":             `{"data": {"a": "hunter2"}, "apiVersion": "v1", "kind": "\u0053ecret"}`,
	"last applied":     secret + "  annotations:\n    " + lastApplied + ": |\n      {\"data\":{\"a\":\"hunter2\"}}\n",
	"last applied map": secret + "  annotations:\n    " + lastApplied + ": {hunter2: 1, hunter2: 2}\n",
	"anchor in label":  secret + "  labels: &l\n    a: hunter2\nstringData: *l\n",
	"anchored scalar":  secret + "  labels:\n    a: &p hunter2\nstringData: {a: *p}\n",
	"anchor in item":   listHead + "- {apiVersion: v1, kind: ConfigMap, data: &d {a: hunter2}}\n- {apiVersion: v1, kind: Secret, data: *d}\n",
	"one-line List":    "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Pod}, {apiVersion: v1, kind: Secret, data: {a: hunter2}}, {apiVersion: v1, kind: Pod}]}",
	"JSON List":        `{"apiVersion":"v1","kind":"List","items":[` + podJSON + `,{"apiVersion":"v1","kind":"Secret","data":{"a":"hunter2"}},1]}`,
	"bare items":       "apiVersion: v1\nkind: SecretList\nitems:\n- data: {a: hunter2}\n- {data: {a: hunter2}, metadata: {name: 1}}\n",
	"bare JSON items":  `{"apiVersion":"v1","kind":"SecretList","items":[{"data":{"a":"hunter2"}},"hunter2"]}`,
	"joined":           secret + "data:\n  a: hunter2\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\ndata: {}\n",
	"after dots":       pod + "...\n{kind: Secret, data: {a: hunter2}}\n",
	"wrong types":      secret + "data: hunter2\nstringData:\n  a:\n    hunter2: 1\n    hunter2: 2\n",
	"duplicate":        secret + "data:\n  a: hunter2\n  a: hunter2\n",
	"tag":              secret + "stringData:\n  a: !hunter2\n",
	"wrong tag":        secret + "stringData:\n  a: !!int hunter2\n",
	"alias":            secret + "stringData:\n  a: *hunter2\n",
	"map as key":       secret + "stringData:\n  a: {{hunter2}}\n",
	"tab":              secret + "data:\n\ta: hunter2\n",
	"unclosed":         secret + "data:\n  a: \"hunter2\n",
	"unindented key":   secret + "stringData:\n  a: |\n-----BEGIN hunter2\nhunter2\n-----END hunter2\n",
	"stray separator":  secret + "---\ndata: {a: hunter2}\n",
	"no kind":          "data: {a: hunter2}\napiVersion: v1\n",
	"templated kind":   "kind: {{ .kind }}\ndata: {a: hunter2\n",
	"after separator":  "--- {kind: Secret, data: {a: hunter2}}\n",
	"broken JSON":      `{"data": {"a": "hunter2" "b"}, "kind": "Secret"}`,
}

func TestSecretValuesAreNeverShown(t *testing.T) {
	for name, text := range secrets {
		t.Run(name, func(t *testing.T) {
			objects, errs := Read("f", strings.NewReader(text))
			var shown []any
			for _, err := range errs {
				shown = append(shown, *err)
			}
			for _, o := range objects {
				shown = append(shown, o.Warnings)
				for line := range strings.Count(text, "\n") + 2 {
					shown = append(shown, o.Quote(line))
				}
			}
			if all := fmt.Sprintf("%+v", shown); len(shown) == 0 || strings.Contains(all, "hunter2") {
				t.Errorf("shown: %s", all)
			}
		})
	}
}

func TestQuoteKeepsWhatIsNotSecret(t *testing.T) {
	objects := readAllOf(t, listHead+"- apiVersion: v1\n  kind: Secret\n  metadata:\n    name: a\n  data:\n    key: dmFsdWU=\n- apiVersion: v1 # next\n  kind: Pod\n")
	got := []string{objects[0].Quote(4), objects[0].Quote(6), objects[0].Quote(7), objects[0].Quote(9), objects[1].Quote(10)}
	if diff := cmp.Diff([]string{"- apiVersion: v1", "  metadata:", "    name: a", "    key: ***", "- apiVersion: v1 # next"}, got); diff != "" {
		t.Errorf("quotes (-want +got):\n%s", diff)
	}
}

func TestSecretJoinedToAnotherKindLeavesNoValues(t *testing.T) {
	o := readAllOf(t, secret+"data: {a: hunter2}\n"+pod)[0]
	if diff := cmp.Diff(fields{"a": "***"}, Masked(o.Object)["data"]); diff != "" {
		t.Errorf("data (-want +got):\n%s", diff)
	}
}

func TestMasked(t *testing.T) {
	object := func(kind, value string) fields {
		return fields{"kind": kind, "data": fields{"a": value}, "stringData": value,
			"metadata": fields{"name": "a", "annotations": fields{lastApplied: value, "b": "c"}}}
	}
	original := object("Secret", "hunter2")
	if diff := cmp.Diff(object("Secret", "***"), Masked(original)); diff != "" {
		t.Errorf("Masked (-want +got):\n%s", diff)
	}
	if !cmp.Equal(object("Secret", "hunter2"), original) {
		t.Error("Masked changed its argument")
	}
	if !cmp.Equal(object("ConfigMap", "a"), Masked(object("ConfigMap", "a"))) {
		t.Error("Masked changed a ConfigMap")
	}
}
