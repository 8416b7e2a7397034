package walk

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

// readRegular refuses what a read could wait on for ever, such as a link to a pipe.
func readRegular(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	return os.ReadFile(path)
}

var errNotRegular = errors.New("it is not a regular file")

// readPlain reads a file that no kustomization uses.
func (w *Walk) readPlain(path string) ([]*manifest.Object, []*manifest.Error) {
	skip := func(reason string) ([]*manifest.Object, []*manifest.Error) {
		w.skip(path, render.Skipped{Path: path, Type: render.SkippedFile, Reason: reason})
		return nil, nil
	}
	text, err := readRegular(path)
	if errors.Is(err, errNotRegular) {
		return skip(err.Error())
	}
	if err != nil {
		return nil, []*manifest.Error{manifest.PathError(path, err)}
	}
	// Without its NUL bytes, enough of UTF-16 is legible.
	legible := bytes.TrimLeft(bytes.ReplaceAll(text, []byte{0}, nil), "\xff\xfe\ufeff")
	if !anyTypeKey.Match(legible) {
		return skip(whatElse(legible))
	}
	objects, faults := manifest.ReadFound(path, text)
	if !slices.ContainsFunc(objects, func(object *manifest.Object) bool { return !object.IsUnchecked() }) {
		if !meantAsObject(legible) {
			return skip(whatElse(legible))
		}
		if version := versionLine.FindSubmatch(legible); version != nil && configuresTool(string(version[1]), "") {
			return skip("it configures a tool (" + string(version[1]) + ")")
		}
	}
	var reasons []string
	objects = slices.DeleteFunc(objects, func(object *manifest.Object) bool {
		reason := w.whyNotSubmitted(path, object, text)
		if reason != "" && !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
		return reason != ""
	})
	switch {
	case len(reasons) > 0 && len(objects) == 0:
		return skip(strings.Join(reasons, "; "))
	case len(reasons) > 0:
		w.skip(path, render.Skipped{Path: path, Type: render.SkippedFile, Reason: "in part of the file, " + strings.Join(reasons, "; ")})
	case len(objects)+len(faults) == 0:
		return skip("it holds no object")
	}
	return objects, faults
}

var (
	anyTypeKey  = regexp.MustCompile(`(?i)apiVersion|kind`)
	versionLine = regexp.MustCompile(`(?m)^apiVersion:\s*["']?([\w./-]+)`)
	jsonPatch   = regexp.MustCompile(`(?m)^\s*(-|\[?\s*\{)?\s*"?op"?\s*:\s*"?(add|remove|replace|move|copy|test)\b`)
	content     = regexp.MustCompile(`(?m)^[ \t]*[^\s#-]|^[ \t]*-[^-]`)
)

func whatElse(text []byte) string {
	switch {
	case !content.Match(text):
		return "it holds no object"
	case jsonPatch.Match(text):
		return "it is a JSON patch"
	}
	return "it is no Kubernetes object, as it lacks apiVersion or kind"
}

// configuresTool reports whether a type is read from a file by some program, and never sent to a cluster.
func configuresTool(apiVersion, kind string) bool {
	group := schema.FromAPIVersionAndKind(apiVersion, kind).Group
	return apiVersion == "builtin" || (apiVersion == "v1" && kind == "Config") ||
		slices.Contains(toolGroups, group) || strings.HasSuffix(group, ".config.k8s.io") ||
		(strings.HasPrefix(group, "config.") && strings.HasSuffix(group, ".x-k8s.io"))
}

var toolGroups = []string{
	"eksctl.io", "kind.x-k8s.io", "kind.sigs.k8s.io", "kubeadm.k8s.io", "skaffold", "k3d.io", "k0sctl.k0sproject.io", "ctlptl.dev", "kops.k8s.io",
	"audit.k8s.io", "apiserver.k8s.io", "config.kubernetes.io", "kpt.dev", "backstage.io", "kuttl.dev", "kudo.dev", "chainsaw.kyverno.io", "cli.kyverno.io",
	"controller-runtime.sigs.k8s.io", "scorecard.operatorframework.io", "vendir.k14s.io", "kbld.k14s.io", "deploy.cloud.google.com", "tanka.dev",
}

var (
	namedPatch     = regexp.MustCompile(`(?i)(^|[^a-z])patch(es)?([^a-z]|$)`)
	patchDirective = regexp.MustCompile(`(?m)^[\s-]*\$patch:`)
)

// whyNotSubmitted says why nobody applies an object as it stands, or returns "".
func (w *Walk) whyNotSubmitted(path string, object *manifest.Object, text []byte) string {
	kind := object.GetKind()
	settings := object.Object["metadata"] == nil && (strings.HasSuffix(kind, "Config") || strings.HasSuffix(kind, "Configuration")) &&
		!strings.HasSuffix(kind, "WebhookConfiguration")
	switch {
	case object.IsUnchecked():
		return ""
	case settings || configuresTool(object.GetAPIVersion(), kind) || fieldpath.String(object.Object, "metadata.annotations[config.kubernetes.io/local-config]") == "true":
		return "it configures a tool (" + object.GetAPIVersion() + " " + kind + ")"
	case w.isPatch(w.absolute(path), object) || (bytes.Contains(text, []byte("$patch")) && patchDirective.Match(text)):
		return "it is a patch that no kustomization here uses"
	case isFragment(object):
		return "it is only a part of a " + kind + ", such as a patch or a tool's template"
	}
	return ""
}

// isPatch takes two signs of three: a name that says so, a place beside a kustomization, and a part that is missing.
// One alone would hide a manifest that is broken.
func (w *Walk) isPatch(file string, object *manifest.Object) bool {
	folder, around := filepath.Dir(file), w.overlays.around(file)
	named := namedPatch.MatchString(filepath.Base(file)) || (folder != around && namedPatch.MatchString(filepath.Base(folder)))
	if !named && around != folder {
		return false
	}
	whole, known := isWhole(object)
	if known {
		return !whole
	}
	return named && around != ""
}

// isFragment reports whether a workload lacks both every image and what else its kind cannot do without. A slip leaves out one.
func isFragment(object *manifest.Object) bool {
	has := func(path string) bool { return fieldpath.Get(object.Object, path) != nil }
	hasImage := func(spec string) bool {
		return slices.ContainsFunc(fieldpath.List(object.Object, spec+".containers"), func(container any) bool { return fieldpath.Get(container, "image") != nil })
	}
	switch object.GetAPIVersion() + " " + object.GetKind() {
	case "apps/v1 Deployment", "apps/v1 StatefulSet", "apps/v1 DaemonSet":
		return !has("spec.selector") && !hasImage("spec.template.spec") && !has("spec.containers")
	case "batch/v1 Job":
		return !has("spec.template.spec.restartPolicy") && !hasImage("spec.template.spec") && !has("spec.containers")
	case "v1 Pod":
		return !has("metadata.name") && !has("metadata.generateName") && !hasImage("spec")
	}
	return false
}

// isEncrypted reports whether SOPS has left its record in an object.
func isEncrypted(object *manifest.Object) bool {
	return fieldpath.Get(object.Object, "sops.mac") != nil
}

// isWhole tells, for the kinds that are patched most, whether an object has the parts that a patch leaves out.
func isWhole(object *manifest.Object) (whole, known bool) {
	has := func(path string) bool { return fieldpath.Get(object.Object, path) != nil }
	switch object.GetKind() {
	case "Deployment", "StatefulSet", "DaemonSet":
		return has("spec.selector") || (has("spec.template.metadata.labels") && has("spec.template.spec.containers[0].image")), true
	case "Job":
		return has("spec.template.spec.containers[0].image"), true
	case "CustomResourceDefinition":
		return has("spec.group"), true
	}
	return false, false
}
