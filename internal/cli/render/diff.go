package render

import (
	"reflect"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Changed reports whether the modelled systems change an object, or make it. What they refuse, they do not change.
func Changed(result *rules.Result) bool {
	return result.Operation != rules.Stored && result.Verdict != rules.Denied && !reflect.DeepEqual(result.Before, result.After())
}

// YAML returns an object as a diff shows it. No object gives no text.
func YAML(object map[string]any) (string, error) {
	if object == nil {
		return "", nil
	}
	text, err := yaml.Marshal(object)
	if err != nil {
		return "", err
	}
	return inertYAML(redact.URLs(string(text)))
}

func diffLabels(root, result *rules.Result) (from, to string) {
	from, to = root.Subject.String()+" (as written)", result.Subject.String()+" (as admitted)"
	if root.Source != nil {
		from = root.Source.File + " (as written)"
	}
	switch {
	case result.Before == nil:
		return "/dev/null", result.Subject.String() + " (made for it)"
	case result.Released != nil:
		to = result.Subject.String() + " (as released by its queue)"
	}
	return from, to
}

// hunks writes a plain unified diff of two objects.
func (p *page) hunks(from, to string, before, after map[string]any) error {
	old, err := YAML(before)
	if err != nil {
		return err
	}
	changed, err := YAML(after)
	if err != nil {
		return err
	}
	diff, err := udiff.ToUnified(Clean(from), Clean(to), old, udiff.Lines(old, changed), udiff.DefaultContextLines)
	if err != nil {
		return err
	}
	for i, line := range strings.FieldsFunc(diff, func(r rune) bool { return r == '\n' }) {
		look := map[byte]style{'+': p.good, '-': p.bad, '@': p.accent}[line[0]]
		if i < 2 {
			look = p.faint
		}
		p.line(0, span{look, line})
	}
	return nil
}
