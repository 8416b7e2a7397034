package kustomize

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

var (
	mentionsSecret = regexp.MustCompile(`(?i)secret|stringdata`)
	missingPath    = regexp.MustCompile(`evalsymlink failure on '([^']*)'`)
)

// guard sees each file before kustomize does, which has no limit on aliases, fetches
// whatever is named, and quotes values in its errors.
type guard struct {
	// offline refuses a file that names something remote.
	offline   bool
	last      string
	sawSecret bool
	refused   *manifest.Error
	remote    string
	// generatorInputs are the base names of the files that generators read.
	generatorInputs []string
}

func (g *guard) admit(name string, text []byte) error {
	g.last, g.sawSecret = name, g.sawSecret || mentionsSecret.Match(bytes.ReplaceAll(text, []byte{0}, nil))
	if fault := aliasFault(name, text); fault != nil {
		g.refused = fault
		return fault
	}
	if !IsNamed(name) && !builtinPlugin.Match(text) {
		return nil
	}
	return g.admitReferences(name, text)
}

func (g *guard) admitReferences(name string, text []byte) error {
	for _, r := range references(text) {
		switch {
		case r.isInline():
			if err := g.admitInline(name, text, []byte(r.text)); err != nil {
				return err
			}
		case g.offline && remote.MatchString(r.path()):
			g.remote = redact.URLs(r.path())
			return errors.New("it is remote")
		case r.isGeneratorInput():
			g.generatorInputs = append(g.generatorInputs, filepath.Base(r.path()))
		}
	}
	return nil
}

func (g *guard) admitInline(name string, file, inline []byte) error {
	if fault := aliasFault(name, inline); fault != nil {
		g.refused = &manifest.Error{Source: manifest.Source{File: name, Line: lineOf(file, inline)}, Message: "in an inline patch, " + fault.Message, Fix: fault.Fix}
		return g.refused
	}
	if builtinPlugin.Match(inline) {
		return g.admitReferences(name, inline)
	}
	return nil
}

var builtinPlugin = regexp.MustCompile(`apiVersion\W+builtin\b`)

// lineOf returns the line on which a string starts in a file, or 0 if the file spells it otherwise.
func lineOf(file, inline []byte) int {
	first, _, _ := bytes.Cut(inline, []byte("\n"))
	before, _, found := bytes.Cut(file, first)
	if !found {
		return 0
	}
	return bytes.Count(before, []byte("\n")) + 1
}

// aliasFault leaves other faults to kustomize: a generator's file need not be YAML, nor a patch an object.
func aliasFault(name string, text []byte) *manifest.Error {
	if !bytes.Contains(text, []byte("&")) || !bytes.Contains(text, []byte("*")) {
		return nil
	}
	_, faults := manifest.Read(name, bytes.NewReader(text))
	i := slices.IndexFunc(faults, func(fault *manifest.Error) bool { return strings.Contains(fault.Message, "alias") })
	if i < 0 || !isYAML(text) {
		return nil
	}
	return faults[i]
}

func isYAML(text []byte) bool {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// lastResource returns the file that was read last, if it is the resource that a build failed on.
func (g *guard) lastResource(err error) string {
	if regexp.MustCompile(`accumulating resources from '([^']*/)?` + regexp.QuoteMeta(filepath.Base(g.last)) + `'`).MatchString(err.Error()) {
		return g.last
	}
	return ""
}

// failure prefers our own account of the file at fault, which has a line and masks Secrets.
func (k *build) failure(err error, file string) []*manifest.Error {
	if k.refused != nil {
		return []*manifest.Error{k.refused}
	}
	if file != "" {
		if _, faults := k.readSource(file); len(faults) > 0 {
			return faults
		}
	}
	message := strings.Join(strings.Fields(err.Error()), " ")
	if path := missingPath.FindStringSubmatch(message); path != nil && !strings.Contains(message, "KV pairs") {
		message = "the path " + path[1] + " does not exist"
	} else if k.sawSecret {
		message = "kustomize failed with a message that may quote a Secret; kubectl kustomize shows it"
	}
	return []*manifest.Error{{Source: k.source, Message: message}}
}
