package manifest

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Found describes an object that a walk of a directory came upon, as against one whose file was named.
type Found struct {
	// Folder is the absolute path of the directory of its file, or of the kustomization that builds it.
	Folder string
	// Kustomization is that kustomization's directory as the user would write it, or "".
	Kustomization string
	// ContextOnly is set if the object gets no result of its own.
	ContextOnly bool
	// Placeholders are the fields that are still to be filled in. The object has stand-ins for them.
	Placeholders []Placeholder
	// Name and Namespace are as written.
	Name, Namespace string
	// Unread says why the object only stands for a file or a build that could not be read, and Fix how to check that.
	Unread, Fix string
}

// Unchecked returns an object that stands for something that may be right, but cannot be read as it is.
func Unchecked(kind string, source Source, why, fix string) *Object {
	return &Object{
		Unstructured: &unstructured.Unstructured{Object: map[string]any{"apiVersion": "gpupolicy/v1", "kind": kind}},
		Source:       source, Found: &Found{Unread: why, Fix: fix},
	}
}

// IsUnchecked reports whether Unchecked made the object.
func (o *Object) IsUnchecked() bool { return o.Found != nil && o.Found.Unread != "" }

// IsContextOnly reports whether the object gets no result of its own.
func (o *Object) IsContextOnly() bool { return o.Found != nil && o.Found.ContextOnly }

// RenderFirst is the fix for a placeholder.
const RenderFirst = "Render the file first, as with envsubst or helm template, and check the result."

// ReadFound is Read for a file that a walk came upon, which may be a template. A document that does not
// parse for its placeholders is read all the same, or else is one unchecked object.
// Call FillIn on each object.
func ReadFound(name string, content []byte) ([]*Object, []*Error) {
	text, err := readText(name, bytes.NewReader(content))
	if err != nil {
		return nil, []*Error{err}
	}
	all := decodeAll(split(name, text), decodeTemplate)
	if len(all.errors) > 0 && bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && action.Match(text) {
		// JSON with a bare placeholder cannot even be split. With them shielded, it is YAML.
		shielded := decodeTemplate(&document{file: name, text: text, line: 1, nearSecret: bytes.Contains(text, []byte("Secret"))})
		if len(shielded.errors) == 0 {
			all = shielded
		}
	}
	// One finding is enough for all the documents of a template.
	first := slices.IndexFunc(all.objects, (*Object).IsUnchecked)
	if first >= 0 {
		rest := slices.DeleteFunc(all.objects[first+1:], (*Object).IsUnchecked)
		all.objects = all.objects[:first+1+len(rest)]
	}
	return all.objects, all.errors
}

var (
	// An action is a placeholder whose marks mean something to YAML.
	action = regexp.MustCompile(actionForms)
	// misread is a value that parses, but not as the text that it is.
	misread = regexp.MustCompile(`: (?:` + bracketForms + `)[A-Za-z]{0,2}[ \t\r]*(?:\n|$)`)
	// ytt writes its code in comments.
	yttCode = regexp.MustCompile(`#@ ?(?:load\(|data\.values|overlay/|if |for |def )`)
	// One that starts a line and is no key stands for lines, or decides on them.
	lineAction = regexp.MustCompile(`(?m)^[ \t]*(\{\{[^\n]*\}\}|\{%[^\n]*%\}|\$\{[^}\n]*\}|\{\{[^}\n]*|\{#[^\n]*|\$[A-Z_]\w*|__[A-Z]\w*__|%\{[^\n]*\}|<%[^\n]*%>|[ \t]\.\.\.)[ \t\r]*$`)
)

func decodeTemplate(d *document) batch[*Object] {
	keep := func(o *Object) *Object { return o }
	if place := yttCode.FindIndex(d.text); place != nil {
		return uncheckedTemplate(d, d.lineAt(place[0]))
	}
	plain := decode(d, keep)
	if (len(plain.errors) == 0 && !misread.Match(d.text)) || (!action.Match(d.text) && !lineAction.Match(d.text)) {
		return plain
	}
	line := 0
	if place := lineAction.FindIndex(d.text); place != nil {
		line = d.lineAt(place[0])
	}
	shielded := decode(&document{file: d.file, text: shield(d.text), line: d.line, nearSecret: d.nearSecret, shielded: true}, keep)
	if len(shielded.errors) == 0 && !controlFlow.Match(d.text) {
		return shielded
	}
	if len(plain.errors) == 0 {
		return plain
	}
	for _, fault := range shielded.errors {
		if line == 0 && action.Match(d.sourceLine(fault.Source.Line)) {
			line = fault.Source.Line
		}
	}
	if line == 0 {
		return shielded
	}
	return uncheckedTemplate(d, line)
}

func uncheckedTemplate(d *document, line int) batch[*Object] {
	why := "The file is a template whose structure depends on its values, so it was not checked."
	return batch[*Object]{objects: []*Object{Unchecked("Template", Source{d.file, line}, why, RenderFirst)}}
}

// controlFlow could pass for the next line of a value, and would then leave both of its branches in the object.
var controlFlow = regexp.MustCompile(`(?m)^[ \t]*(\{\{-?\s*(if|range|with)\s|\{%|%\{|<%)`)

// Shielded returns a file as a tool such as kustomize can parse it, if placeholders are all that is in the way.
// FillIn undoes that in the objects which come of it.
func Shielded(content []byte) []byte {
	if !action.Match(content) {
		return content
	}
	objects, faults := ReadFound("", content)
	if len(faults) > 0 || slices.ContainsFunc(objects, (*Object).IsUnchecked) || !slices.ContainsFunc(objects, func(o *Object) bool { return o.document.shielded }) {
		return content
	}
	return shield(content)
}

// In an action, the characters that mean something to YAML are moved into Unicode's private use area.
const (
	syntax     = `{}[],:#"'\%@`
	privateUse = '\ue000'
)

func shield(text []byte) []byte {
	return action.ReplaceAllFunc(text, func(match []byte) []byte {
		return bytes.Map(func(r rune) rune {
			if strings.ContainsRune(syntax, r) {
				return privateUse + r
			}
			return r
		}, match)
	})
}

func unshield(text string) string {
	return strings.Map(func(r rune) rune {
		if r > privateUse && strings.ContainsRune(syntax, r-privateUse) {
			return r - privateUse
		}
		return r
	}, text)
}
