package cli

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

var (
	mentionsSecret = regexp.MustCompile(`(?i)secret|stringdata`)
	missingPath    = regexp.MustCompile(`evalsymlink failure on '([^']*)'`)
)

// kustomizeGuard sees each file before kustomize does, which has no limit on aliases and quotes values in its errors.
type kustomizeGuard struct {
	last      string
	sawSecret bool
	refused   []*manifest.Error
}

func (g *kustomizeGuard) admit(name string, text []byte) error {
	g.last, g.sawSecret = name, g.sawSecret || mentionsSecret.Match(bytes.ReplaceAll(text, []byte{0}, nil))
	if !bytes.Contains(text, []byte("&")) {
		return nil
	}
	_, faults := manifest.Read(name, bytes.NewReader(text))
	// A generator's file need not be YAML, nor a patch an object: other faults are left to kustomize.
	if i := slices.IndexFunc(faults, func(fault *manifest.Error) bool { return strings.Contains(fault.Message, "alias") }); i >= 0 && isYAML(text) {
		g.refused = faults[i : i+1]
		return faults[i]
	}
	return nil
}

func isYAML(text []byte) bool {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(new(yaml.Node)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// lastResource returns the file that was read last, if it is the resource that a build failed on.
func (g *kustomizeGuard) lastResource(err error) string {
	if regexp.MustCompile(`accumulating resources from '([^']*/)?` + regexp.QuoteMeta(filepath.Base(g.last)) + `'`).MatchString(err.Error()) {
		return g.last
	}
	return ""
}

// failure prefers our own account of the file at fault, which has a line and masks Secrets.
func (k *kustomization) failure(err error, file string) []*manifest.Error {
	faults := k.refused
	if faults == nil && file != "" {
		_, faults = readFile(file, nil)
	}
	if len(faults) > 0 {
		return faults
	}
	message := strings.Join(strings.Fields(err.Error()), " ")
	if path := missingPath.FindStringSubmatch(message); path != nil && !strings.Contains(message, "KV pairs") {
		message = "the path " + path[1] + " does not exist"
	} else if k.sawSecret {
		message = "kustomize failed with a message that may quote a Secret; kubectl kustomize shows it"
	}
	return []*manifest.Error{{Source: k.source, Message: message}}
}
