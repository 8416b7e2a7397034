package cli

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/kubectl/pkg/cmd/diff"
	"k8s.io/utils/exec"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// externalDiff collects changed objects for the program that KUBECTL_EXTERNAL_DIFF names. A nil one does nothing.
type externalDiff struct {
	streams genericiooptions.IOStreams
	folders [2]string
	files   map[string][2]map[string]any
}

func (a *app) externalDiff(format, from, to string) *externalDiff {
	if format != formatText || os.Getenv("KUBECTL_EXTERNAL_DIFF") == "" {
		return nil
	}
	return &externalDiff{streams: a.IOStreams, folders: [2]string{from, to}, files: map[string][2]map[string]any{}}
}

// add names an object's file as kubectl diff does.
func (e *externalDiff) add(subject rules.Subject, before, after map[string]any) {
	if e == nil {
		return
	}
	kind := schema.FromAPIVersionAndKind(subject.APIVersion, subject.Kind)
	parts := []string{kind.Group, kind.Version, kind.Kind, subject.Namespace, subject.Name + subject.GenerateName}
	name := url.QueryEscape(strings.TrimPrefix(strings.Join(parts, "."), "."))
	// Two workloads of one name derive pods of one name.
	if _, taken := e.files[name]; taken {
		name = fmt.Sprintf("%s.%d", name, len(e.files))
	}
	e.files[name] = [2]map[string]any{before, after}
}

// run reports only the program's failure: whether there is a difference does not depend on it.
func (e *externalDiff) run() (err error) {
	if e == nil || len(e.files) == 0 {
		return nil
	}
	root, err := os.MkdirTemp("", "gpupolicy-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	for side := range e.folders {
		if err := e.write(filepath.Join(root, e.folders[side]), side); err != nil {
			return err
		}
	}
	program := diff.DiffProgram{Exec: exec.New(), IOStreams: e.streams}
	err = program.Run(filepath.Join(root, e.folders[0]), filepath.Join(root, e.folders[1]))
	if exit, ok := errors.AsType[exec.ExitError](err); ok && exit.ExitStatus() == 1 {
		return nil
	}
	return err
}

func (e *externalDiff) write(folder string, side int) error {
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	for name, versions := range e.files {
		text, err := render.YAML(versions[side])
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}
