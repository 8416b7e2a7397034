package mask

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
)

// setting is an environment value with its variable's name, or an argument.
type setting struct{ name, value string }

// settingKeys are the keys below which objects hold what is passed to a program.
var settingKeys = map[string]bool{
	"env": true, "envs": true, "envVars": true, "extraEnv": true, "extraEnvs": true, "httpHeaders": true,
	"command": true, "args": true, "arguments": true, "extraArgs": true, "jvmOptions": true,
	"entrypoint": true, "rayStartParams": true, "runtimeEnvYAML": true, "serveConfigV2": true,
	"options": true, "sharedOptions": true, "mountOptions": true,
	"file-prefetcher.fluid.io/extra-envs": true,
	// These hold a copy of the whole object.
	corev1.LastAppliedConfigAnnotation: true, "kapp.k14s.io/original": true, "objectset.rio.cattle.io/applied": true,
}

// settings returns an object with each setting replaced by what change makes of it,
// and shows all other strings and keys to other, which may be nil. The object stays as it is.
func settings(object map[string]any, change func(setting) string, other func(string)) map[string]any {
	changed, _ := visitor{change, other}.entries(object, false)
	return changed
}

type visitor struct {
	change func(setting) string
	other  func(string)
}

func (v visitor) entries(entries map[string]any, within bool) (result map[string]any, changed bool) {
	result = entries
	variable, named := entries["name"].(string)
	for key, entry := range entries {
		if v.other != nil {
			v.other(key)
		}
		name, isSetting := key, within || settingKeys[key]
		switch {
		case within && named && (key == "name" || key == "valueFrom"):
			isSetting = false
		case within && named:
			name = variable
		case key == "openAPIV3Schema" || key == "managedFields":
			continue
		case key == "command" || key == "args":
			name = ""
		}
		entry, differs := v.value(entry, name, isSetting)
		if differs && !changed {
			result, changed = maps.Clone(entries), true
		}
		if differs {
			result[key] = entry
		}
	}
	return result, changed
}

func (v visitor) value(value any, name string, isSetting bool) (result any, changed bool) {
	switch content := value.(type) {
	case string:
		if isSetting {
			text := v.change(setting{name, content})
			return text, text != content
		}
		if v.other != nil {
			v.other(content)
		}
	case map[string]any:
		return v.entries(content, isSetting)
	case []any:
		items := content
		for i, item := range content {
			item, differs := v.value(item, name, isSetting)
			if differs && !changed {
				items, changed = slices.Clone(content), true
			}
			if differs {
				items[i] = item
			}
		}
		return items, changed
	}
	return value, false
}

// quotations masks hidden values where other text repeats them.
type quotations struct{ replacer *strings.Replacer }

// ordinary is what a sentence of ours could hold by chance: a word, a number, or anything short.
var ordinary = regexp.MustCompile(`^(.{0,7}|[A-Za-z][a-z]{0,11})$`)

// A message has no room for longer values, and each would cost the replacer's memory.
const longestQuoted = 4096

func newQuotations(values []string) quotations {
	if len(values) == 0 {
		return quotations{}
	}
	// Of two values that start alike, the longer has to win.
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, value := range values {
		switch {
		case len(value) > longestQuoted:
		case !ordinary.MatchString(value):
			pairs = append(pairs, value, redact.Mask, strconv.Quote(value), strconv.Quote(redact.Mask))
		case len(value) > len("false"):
			pairs = append(pairs, strconv.Quote(value), strconv.Quote(redact.Mask), "="+value, "="+redact.Mask, ": "+value, ": "+redact.Mask)
		}
	}
	return quotations{strings.NewReplacer(pairs...)}
}

func (q quotations) in(text string) string {
	if q.replacer == nil {
		return text
	}
	return q.replacer.Replace(text)
}

func (q quotations) inMessage(text string) string { return redact.Passwords(q.in(text)) }

// inObject covers messages, annotations, and the command lines that a controller builds from settings.
func (q quotations) inObject(object map[string]any) map[string]any {
	return redact.Strings(object, func(path []string, text string) string {
		switch {
		case redact.IsMessage(path):
			return q.inMessage(text)
		case q.replacer != nil && slices.ContainsFunc(path, func(key string) bool { return settingKeys[key] || key == "annotations" }):
			return q.in(text)
		}
		return text
	})
}
