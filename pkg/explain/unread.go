package explain

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Unread is a read that failed.
type Unread struct {
	// Resource is as RBAC and kubectl name it: "nodes", "datasets.data.fluid.io".
	Resource string `json:"resource"`
	// Namespace is empty for a read across the cluster.
	Namespace string `json:"namespace,omitempty"`
	Reason    string `json:"reason"`
	// Hides says what is unknown for lack of it.
	Hides string `json:"hides"`
}

// hiddenByKind words what the common gaps hide. Any other hides the answers of the systems that read it.
var hiddenByKind = map[schema.GroupKind]string{
	kinds.Node:               "which nodes fit",
	kinds.Pod:                "what is free on each node",
	kinds.Deployment:         "the installed releases",
	kinds.ConfigMap:          "the systems' configuration",
	kinds.CRD:                "the cluster's own policies",
	kinds.MutatingWebhooks:   "the cluster's webhooks",
	kinds.ValidatingWebhooks: "the cluster's webhooks",
	kinds.Volume:             "where volumes are",
	kinds.StorageClass:       "where volumes are",
	kinds.ReplicaSet:         "who owns a pod",
	kinds.Event:              "the cluster's own messages",
}

// Unread returns the reads that have failed so far.
func (e *Engine) Unread() (unread []Unread) {
	for _, source := range []cluster.Source{e.options.Source, e.options.Management} {
		if source == nil {
			continue
		}
		for _, gap := range source.Gaps() {
			resource, _ := meta.UnsafeGuessKindToResource(gap.Kind.WithVersion(""))
			entry := Unread{Resource: resource.GroupResource().String(), Namespace: gap.Namespace, Reason: gap.Reason, Hides: e.hiddenBy(gap.Kind)}
			if !slices.Contains(unread, entry) {
				unread = append(unread, entry)
			}
		}
	}
	return unread
}

func (e *Engine) hiddenBy(kind schema.GroupKind) string {
	if hidden, common := hiddenByKind[kind]; common {
		return hidden
	}
	if kind.Group == kinds.MutatingWebhooks.Group {
		return hiddenByKind[kinds.CRD]
	}
	for _, system := range e.systems {
		for _, rule := range system.Rules {
			if !slices.ContainsFunc(rule.Reads, func(read rules.Read) bool { return read.Kind == kind }) {
				continue
			}
			if system.Component != nil {
				return "part of " + system.Component.Title + "'s decisions"
			}
			family, _, _ := strings.Cut(rule.ID, "/")
			return "part of the " + family + " rules' answers"
		}
	}
	return "stored objects of kind " + kind.Kind
}

// unreadNote says once what could not be read and what that hides.
func unreadNote(unread []Unread) string {
	var places, hidden, clauses []string
	resources := map[string][]string{}
	for _, entry := range unread {
		name, _, _ := strings.Cut(entry.Resource, ".")
		place := fmt.Sprintf("(%s)", entry.Reason)
		if entry.Namespace != "" {
			place = "in " + entry.Namespace + " " + place
		}
		places, hidden, resources[place] = appendNew(places, place), appendNew(hidden, entry.Hides), appendNew(resources[place], name)
	}
	slices.Sort(places)
	for _, place := range places {
		clause := phrase.And(resources[place]) + " " + place
		if strings.HasPrefix(place, "(") {
			clause = "the cluster's " + clause
		}
		clauses = append(clauses, clause)
	}
	return fmt.Sprintf("Could not read %s. That hides %s.", strings.Join(clauses, "; "), phrase.And(hidden))
}

func appendNew(list []string, entry string) []string {
	if slices.Contains(list, entry) {
		return list
	}
	return append(list, entry)
}
