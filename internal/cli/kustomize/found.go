package kustomize

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

// BuildFound is Build for a kustomization that nobody named. It fetches nothing and bears placeholders.
// If the kustomization may be right but needs more than its files, one unchecked object stands for it.
func BuildFound(directory string) ([]*manifest.Object, []*manifest.Error) {
	// kustomize writes its advice on deprecated fields straight to standard error, without a file's name.
	stderr := os.Stderr
	os.Stderr = nil
	defer func() { os.Stderr = stderr }()

	k := newBuild(directory)
	k.offline = true
	objects, faults, err := k.run()
	if err == nil {
		return objects, faults
	}
	if why, fix := k.lacking(err); why != "" {
		return []*manifest.Object{manifest.Unchecked("Kustomization", k.source, "It was not built, since "+why+".", fix)}, nil
	}
	return nil, k.failure(err, k.lastResource(err))
}

// lacking says what a failed build needs besides the repository's files, if that is why it failed.
func (k *build) lacking(err error) (why, fix string) {
	piped := func(flags string) string {
		return fmt.Sprintf("Check what it builds: kustomize build %s%s | kubectl gpupolicy check -f -", flags, k.directory)
	}
	message := err.Error()
	missing := missingPath.FindStringSubmatch(message)
	switch {
	case k.remote != "":
		return "it uses " + k.remote + ", and a walk fetches nothing", "Check it with -k " + k.directory + ", which fetches remote bases."
	case strings.Contains(message, "--enable-helm"):
		return "it renders a Helm chart", piped("--enable-helm ")
	case strings.Contains(message, "external plugins disabled"), strings.Contains(message, "plugins are disabled"):
		return "it runs a plugin", piped("--enable-alpha-plugins --enable-exec ")
	case strings.Contains(message, "is not in or below") && strings.Contains(message, "security;") && missing == nil && !strings.Contains(message, "must resolve to a file"):
		return "it reads a file outside its directory", piped("--load-restrictor LoadRestrictionsNone ")
	case strings.Contains(message, "cannot be mapped to a field in the set of known resources"):
		return "one of its vars refers to an object that only an overlay would add", "List it in the overlay that has that object."
	case missing != nil && slices.Contains(k.generatorInputs, filepath.Base(missing[1])):
		return "a generator reads " + filepath.Base(missing[1]) + ", which is not in the repository", "Create that file first."
	case missing != nil && manifest.HasPlaceholder(missing[1]), strings.Contains(message, "cannot unmarshal string") && hasPlaceholder(k.source.File):
		return "it has a placeholder that is not filled in", manifest.RenderFirst
	case missing != nil && exampleOf(missing[1]) != "":
		return filepath.Base(missing[1]) + " is yet to be made from " + exampleOf(missing[1]), "Create that file first."
	}
	if file := k.lastResource(err); file != "" {
		objects, faults := k.readSource(file)
		if len(faults) == 0 && slices.ContainsFunc(objects, (*manifest.Object).IsUnchecked) {
			return file + " is a template", "Render the file first."
		}
	}
	return "", ""
}

func hasPlaceholder(file string) bool {
	text, err := os.ReadFile(file)
	return err == nil && manifest.HasPlaceholder(string(text))
}

// exampleOf returns the name of the file beside a missing one from which the reader is meant to make it, or "".
func exampleOf(missing string) string {
	extension := filepath.Ext(missing)
	for _, mark := range []string{".example", ".sample", ".template", "-template", ".tmpl", ".tpl", ".j2", ".in"} {
		for _, path := range []string{missing + mark, strings.TrimSuffix(missing, extension) + mark + extension} {
			if _, err := os.Stat(path); err == nil {
				return filepath.Base(path)
			}
		}
	}
	return ""
}
