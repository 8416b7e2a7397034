package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

// selectionFlags pick stored objects, as in kubectl get.
type selectionFlags struct {
	allNamespaces bool
	selector      string
}

func (f *selectionFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "Take the objects of all namespaces.")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "Take the objects that match a label selector.")
}

func (f *selectionFlags) given() bool { return f.allNamespaces || f.selector != "" }

// wanted is one stored object, or without a name all of a kind.
type wanted struct {
	kind schema.GroupKind
	name string
}

// resolve reads TYPE, TYPE NAME..., TYPE,TYPE and TYPE/NAME....
func (j *job) resolve(args []string, selection selectionFlags) (all []wanted, err error) {
	if j.source == nil {
		return nil, errors.New("stored objects are in a cluster, and there is none: give a kubeconfig or --snapshot FILE, or name files with -f")
	}
	if _, err := labels.Parse(selection.selector); err != nil {
		return nil, fmt.Errorf("-l: %w", err)
	}
	pairs, err := typeNamePairs(args)
	if err != nil {
		return nil, err
	}
	mapper := j.mapper()
	for _, pair := range pairs {
		kind, err := kindOf(mapper, pair[0])
		if err != nil {
			return nil, err
		}
		if pair[1] != "" && selection.given() {
			return nil, errors.New("a name does not go with -A or -l")
		}
		all = append(all, wanted{kind, pair[1]})
	}
	return all, nil
}

func typeNamePairs(args []string) (pairs [][2]string, err error) {
	if len(args) == 0 {
		return nil, nil
	}
	if strings.Contains(args[0], "/") {
		for _, arg := range args {
			resourceType, name, _ := strings.Cut(arg, "/")
			if name == "" || strings.Contains(name, "/") {
				return nil, fmt.Errorf("%q is not of the form TYPE/NAME; a file goes after -f", arg)
			}
			pairs = append(pairs, [2]string{resourceType, name})
		}
		return pairs, nil
	}
	names := args[1:]
	if len(names) == 0 {
		names = []string{""}
	}
	for _, resourceType := range resource.SplitResourceArgument(args[0]) {
		for _, name := range names {
			pairs = append(pairs, [2]string{resourceType, name})
		}
	}
	return pairs, nil
}

func (s *surroundings) mapper() meta.RESTMapper {
	if s.live != nil {
		return s.live.Mapper()
	}
	return s.snapshot.Mapper(modelledKinds()...)
}

func kindOf(mapper meta.RESTMapper, resourceType string) (schema.GroupKind, error) {
	versioned, plain := schema.ParseResourceArg(strings.ToLower(resourceType))
	if versioned != nil {
		if kind, err := mapper.KindFor(*versioned); err == nil {
			return kind.GroupKind(), nil
		}
	}
	kind, err := mapper.KindFor(plain.WithVersion(""))
	if meta.IsNoMatchError(err) {
		err = fmt.Errorf("the cluster has no resource type %q; a file goes after -f", resourceType)
	}
	return kind.GroupKind(), err
}

// modelledKinds returns the kinds that some rule names as its own.
func modelledKinds() (all []schema.GroupKind) {
	for _, rule := range explain.Rules() {
		for _, kind := range rule.Kinds {
			if !slices.Contains(all, kind) {
				all = append(all, kind)
			}
		}
	}
	return all
}

// fetch returns the stored objects. One that cannot be had is a fault, and hides none of the others.
func (j *job) fetch(all []wanted, selection selectionFlags) (objects []*unstructured.Unstructured) {
	view := cluster.NewView(j.source, nil, false)
	var unlisted []string
	why := ""
	for _, want := range all {
		ref := cluster.Ref{Kind: want.kind, Namespace: j.surroundings.namespace, Name: want.name}
		if selection.allNamespaces || view.ClusterScoped(want.kind) {
			ref.Namespace = ""
		}
		if want.name == "" {
			listed, complete := view.List(cluster.Query{Kind: ref.Kind, Namespace: ref.Namespace, Labels: selection.selector})
			if objects = append(objects, listed...); !complete {
				unlisted, why = append(unlisted, ref.Kind.Kind), view.Missing(ref)
			}
		} else if object, presence := view.Get(ref); presence == cluster.Found {
			objects = append(objects, object)
		} else {
			j.faults = append(j.faults, &manifest.Error{Message: fmt.Sprintf("%s %s", ref, view.Missing(ref))})
		}
	}
	if unlisted != nil {
		j.faults = append(j.faults, &manifest.Error{Message: fmt.Sprintf("the whole list of each %s %s", phrase.And(unlisted), why)})
	}
	var subjectKinds []schema.GroupKind
	for _, want := range all {
		subjectKinds = append(subjectKinds, want.kind)
	}
	j.prefetch(len(objects), subjectKinds...)
	return objects
}
