package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

const stdinName = "<stdin>"

// fileFlags are kubectl's -f, -R and -k.
type fileFlags struct{ resource.FilenameOptions }

func (f *fileFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringSliceVarP(&f.Filenames, "filename", "f", nil, "A file or directory of manifests, or - for standard input. Repeatable.")
	cmd.Flags().BoolVarP(&f.Recursive, "recursive", "R", false, "Read the directories of -f with all below them.")
	cmd.Flags().StringVarP(&f.Kustomize, "kustomize", "k", "", "A kustomization directory, in place of -f.")
	completeFlag(cmd, "filename", cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt))
	completeFlag(cmd, "kustomize", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
}

func (f *fileFlags) given() bool { return len(f.Filenames) > 0 || f.Kustomize != "" }

// inputs are the objects of the files, and the faults that did not keep the others from being read.
type inputs struct {
	objects []*manifest.Object
	faults  []*manifest.Error
}

func (f *fileFlags) read(stdin io.Reader) (inputs, error) {
	if f.Kustomize != "" {
		if len(f.Filenames) > 0 || f.Recursive {
			return inputs{}, errors.New("-k does not go with -f or -R")
		}
		return kustomize(f.Kustomize), nil
	}
	if first := slices.Index(f.Filenames, "-"); first >= 0 && slices.Contains(f.Filenames[first+1:], "-") {
		return inputs{}, errors.New("-f - is given twice, but standard input can be read only once")
	}
	var in inputs
	var files []string
	files, in.faults = manifest.Files(f.Filenames, f.Recursive)
	for _, file := range files {
		objects, faults := readFile(file, stdin)
		in.objects, in.faults = append(in.objects, objects...), append(in.faults, faults...)
	}
	return in, nil
}

func readFile(name string, stdin io.Reader) ([]*manifest.Object, []*manifest.Error) {
	if name == "-" {
		return manifest.Read(stdinName, stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, []*manifest.Error{openError(name, err)}
	}
	defer func() { _ = file.Close() }()
	return manifest.Read(name, file)
}

func openError(name string, err error) *manifest.Error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return &manifest.Error{Source: manifest.Source{File: name}, Message: err.Error()}
}

func (in *inputs) firstNamespace() string {
	for _, object := range in.objects {
		if namespace := object.GetNamespace(); namespace != "" {
			return namespace
		}
	}
	return ""
}

// requireNamespace refuses, as kubectl does, an object whose namespace differs from the one given with -n.
func (in *inputs) requireNamespace(namespace string) {
	in.objects = slices.DeleteFunc(in.objects, func(object *manifest.Object) bool {
		own := object.GetNamespace()
		if own == "" || own == namespace || kinds.ClusterScoped(object.GroupVersionKind().GroupKind()) {
			return false
		}
		in.faults = append(in.faults, &manifest.Error{
			Source:  manifest.Source{File: object.Source.File, Line: object.Line("metadata.namespace")},
			Message: fmt.Sprintf("%s %s is in namespace %s, but -n says %s", object.GetKind(), object.GetName(), own, namespace),
			Fix:     "leave -n out, or change one of the two",
		})
		return true
	})
}

func (f *fileFlags) emptyInput() *manifest.Error {
	name := strings.Join(f.Filenames, ",") + f.Kustomize
	if name == "-" {
		name = stdinName
	}
	return &manifest.Error{Source: manifest.Source{File: name}, Message: "the input holds no object"}
}
