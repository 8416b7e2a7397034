package manifest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// Placeholder is a field that a tool such as envsubst is meant to fill in.
type Placeholder struct {
	Field string
	// Text is the first placeholder in the field, such as ${GPUS}.
	Text string
	Line int
	// Untyped is set if it may stand for a number or a whole map. The field is left out, but a container's amount is 1.
	Untyped bool
	// Literal is set in free text, such as a script, where it may be meant as it stands. It is left there.
	Literal bool
}

const (
	// actionForms mean something to YAML: those of Go and Jinja, of the shell and Terraform, of Python, and the marks that sed is given.
	actionForms = `\$?\{\{.*?\}\}+|\$\{(?:[^{}\n]|\{[^{}\n]*\})*\}|\{%.*?%\}|` + bracketForms +
		`|%\(\w+\)[sd]|%%?[A-Z][A-Z0-9_]{2,}%%?|@@?[A-Z][A-Z0-9_]+@@?`
	// bracketForms parse, as a comment, a map or a list.
	bracketForms = `#\{[\w.]+\}#|\{[A-Za-z_][\w.]*\}|\[\[ ?\.?[A-Za-z_][\w. ]*\]\]|\[YOUR[A-Z_ -]+\]`

	placeholderForms = actionForms + `|\$?\(\([^()]+\)\)|\$\([^()]+\)|\$[A-Za-z_]\w*|<<?[\w#%][^<>\n]*>>?|__[A-Z][A-Z0-9_]*__|^\.\.\.$`
)

var (
	anyPlaceholder = regexp.MustCompile(placeholderForms)
	// A unit may follow a number's placeholder.
	wholePlaceholder = regexp.MustCompile(`^(?:` + placeholderForms + `)[A-Za-z%]{0,2}$`)
	// Words in capitals are placeholders only where a value cannot be written so.
	capitals = regexp.MustCompile(`\b(?:[A-Z]{2,}(?:_[A-Z0-9]+)+|NAME|NAMESPACE|USER(?:NAME)?|REPLICAS|GPUS|CHANGEME|TODO|XXX+)\b`)
	// A request to the reader stands where a Secret's base64 belongs.
	request = regexp.MustCompile(`(?i)(?:\b|_)(?:your|replace|change[-_ ]?me|base64|here|todo)(?:\b|_)`)
	// A key such as $patch or $ref is no placeholder.
	directive = regexp.MustCompile(`^\$[a-z]`)
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
)

// HasPlaceholder reports whether there is one anywhere in a text.
func HasPlaceholder(text string) bool { return anyPlaceholder.MatchString(text) }

// IsPlaceholder reports whether a value is one placeholder, and at most a unit.
func IsPlaceholder(value any) bool {
	text, _ := value.(string)
	return wholePlaceholder.MatchString(text)
}

var (
	// Below these keys is text that a program or a controller expands, or never reads.
	freeText = []string{
		"command", "args", "value", "data", "stringData", "annotations", "description", "subPathExpr", "script", "entrypoint",
		"expression", "messageExpression", "regex", "replacement", "pattern", "postBuild", "values", "rayStartParams", "namingStrategy", "naming", "patches",
	}
	// In the objects of these groups, templates are the content.
	templatingGroups = []string{"argoproj.io", "kyverno.io", "external-secrets.io", "monitoring.coreos.com", "tekton.dev", "template.openshift.io", "apiextensions.k8s.io"}
	// These keys, and those that end in Name, have a string. So has each entry of these maps.
	nameKeys = []string{"name", "namespace", "image", "key"}
	nameMaps = []string{"labels", "matchLabels", "nodeSelector", "selector"}
	// These keys have a number.
	countKeys = []string{"replicas", "parallelism", "completions", "numNodes", "size"}
	// In these, capitals are a value, or a wrong spelling of one.
	keywordKeys = []string{"effect", "operator", "type", "restartPolicy", "imagePullPolicy"}
)

// FillIn marks an object as found, and puts stand-ins in the place of its placeholders, so that the rest can be judged.
func (o *Object) FillIn(found Found) {
	if o.IsUnchecked() {
		found.Unread, found.Fix = o.Found.Unread, o.Found.Fix
	}
	found.Name, found.Namespace = unshield(o.GetName()), unshield(o.GetNamespace())
	f := filler{object: o}
	templating := slices.Contains(templatingGroups, o.GroupVersionKind().Group)
	for key, value := range o.Object {
		o.Object[key], _ = f.fill(runtime.DeepCopyJSONValue(value), append(make([]string, 0, 16), key), templating && key != "metadata")
	}
	pack(o).unpack()
	slices.SortFunc(f.found, func(a, b Placeholder) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Field, b.Field)) })
	found.Placeholders = f.found
	o.Found = &found
	if slices.ContainsFunc(f.found, func(p Placeholder) bool { return !p.Literal }) {
		o.Warnings = slices.DeleteFunc(o.Warnings, func(w Warning) bool { return w.ofPlaceholder })
	}
}

type filler struct {
	object *Object
	found  []Placeholder
}

// fill changes maps and lists in place. In steps, an index stands in brackets.
func (f *filler) fill(value any, steps []string, free bool) (filled any, keep bool) {
	key := steps[len(steps)-1]
	// The values of a selector are names, and those of a Helm release free text.
	free = free || (slices.Contains(freeText, key) && !slices.Contains(steps, "matchExpressions"))
	switch content := value.(type) {
	case string:
		return f.fillText(content, steps, free)
	case []any:
		for i, item := range content {
			content[i], _ = f.fill(item, append(steps, fieldpath.Index("", i)), free)
		}
	case map[string]any:
		for name, entry := range content {
			keep := free || !f.notesKey(name, steps)
			if keep {
				content[name], keep = f.fill(entry, append(steps, name), free)
			}
			if !keep {
				delete(content, name)
			}
		}
	}
	return value, true
}

func mayHavePlaceholder(text string) bool {
	marks := func(r rune) bool { return r > privateUse || strings.ContainsRune("${<%@[(", r) }
	return strings.ContainsFunc(text, marks) || strings.Contains(text, "__") || text == "..."
}

// notesKey reports whether a key has a placeholder.
func (f *filler) notesKey(key string, steps []string) bool {
	if !mayHavePlaceholder(key) || directive.MatchString(key) {
		return false
	}
	text := anyPlaceholder.FindString(unshield(key))
	if text != "" {
		f.note(append(steps, key), Placeholder{Text: text, Untyped: true})
	}
	return text != ""
}

func (f *filler) fillText(written string, steps []string, free bool) (filled any, keep bool) {
	if !mayHavePlaceholder(written) {
		return f.fillWords(written, steps, free)
	}
	text := unshield(written)
	first := anyPlaceholder.FindString(text)
	key := steps[len(steps)-1]
	isName := strings.HasSuffix(key, "Name") || slices.Contains(nameKeys, key) ||
		(len(steps) > 1 && slices.Contains(nameMaps, steps[len(steps)-2])) || strings.HasPrefix(key, "[") || len(steps) == 1
	switch {
	case first == "":
		return text, true
	case free || strings.ContainsAny(anyPlaceholder.ReplaceAllString(text, ""), " \n"):
		// What keeps the file from parsing is not meant as it stands.
		f.note(steps, Placeholder{Text: first, Literal: text == written || !strings.HasPrefix(text, "{{")})
		return text, true
	case !isName && IsPlaceholder(text):
		f.note(steps, Placeholder{Text: first, Untyped: true})
		return "1", isAmount(steps)
	}
	f.note(steps, Placeholder{Text: first})
	return anyPlaceholder.ReplaceAllStringFunc(text, standIn), true
}

func isAmount(steps []string) bool {
	return len(steps) > 1 && (steps[len(steps)-2] == "limits" || steps[len(steps)-2] == "requests")
}

// fillWords is for a placeholder that nothing marks, such as NUM_GPUS.
func (f *filler) fillWords(text string, steps []string, free bool) (filled any, keep bool) {
	key := steps[len(steps)-1]
	if f.isConfidential(steps) && request.MatchString(text) {
		f.note(steps, Placeholder{Literal: true})
	}
	if free || text == strings.ToLower(text) || slices.Contains(keywordKeys, key) || slices.Contains(steps, "env") {
		return text, true
	}
	first := capitals.FindString(text)
	switch {
	case first == "":
	case isAmount(steps) || slices.Contains(countKeys, key):
		f.note(steps, Placeholder{Text: first, Untyped: true})
		return "1", isAmount(steps)
	case len(steps) == 2 && steps[0] == "metadata":
		f.note(steps, Placeholder{Text: first})
		return capitals.ReplaceAllStringFunc(text, standIn), true
	default:
		f.note(steps, Placeholder{Text: first, Literal: true})
	}
	return text, true
}

func (f *filler) isConfidential(steps []string) bool {
	return (steps[0] == "data" || steps[0] == "stringData") && isSecret(f.object.Object)
}

// standIn is the same for each use of a placeholder, so that objects which refer to each other still do.
func standIn(placeholder string) string {
	const longest = 16
	name := notInName.ReplaceAllString(strings.ToLower(placeholder), "-")
	name = strings.Trim(name, "-")
	name = strings.Trim(name[max(len(name)-longest, 0):], "-")
	return cmp.Or(name, "x")
}

func (f *filler) note(steps []string, placeholder Placeholder) {
	for _, step := range steps {
		if strings.HasPrefix(step, "[") {
			placeholder.Field += step
		} else {
			placeholder.Field = fieldpath.Step(placeholder.Field, step)
		}
	}
	if f.isConfidential(steps) {
		// What looks like a placeholder may be a part of a password.
		placeholder.Text = "A value of its " + steps[0]
	}
	if !placeholder.Literal {
		placeholder.Line, _ = f.object.locate(placeholder.Field)
	}
	placeholder.Field, placeholder.Text = unshield(placeholder.Field), printable(placeholder.Text)
	f.found = append(f.found, placeholder)
}
