package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const whenAbsent = "One that cannot be looked up is taken to exist. A hand-made dump shows absence only if it holds others of the kind"

var namespace = rules.Rule{
	ID:    "admission/namespace",
	Stage: rules.Validate,
	Reads: []rules.Read{{Kind: kinds.Namespace}},
	Doc:   "The API server refuses a new object whose Namespace does not exist, or is being deleted. " + whenAbsent + ".",
	Run:   checkNamespace,
}

var serviceAccount = rules.Rule{
	ID:    "admission/service-account",
	Stage: rules.Validate,
	Kinds: pods,
	Reads: []rules.Read{{Kind: kinds.ServiceAccount, NamesOnly: true}, {Kind: kinds.Pod, Fields: []string{"spec.serviceAccountName"}}},
	Doc:   "The API server refuses a pod whose ServiceAccount does not exist. " + whenAbsent + " in that namespace.",
	Run:   checkServiceAccount,
}

var references = rules.Rule{
	ID:    "admission/missing-reference",
	Stage: rules.Validate,
	Kinds: pods,
	Reads: []rules.Read{{Kind: kinds.ConfigMap, NamesOnly: true}, {Kind: kinds.Pod, Fields: []string{
		"spec.volumes[*].configMap.name", "spec.volumes[*].configMap.optional", "spec.containers[*].envFrom[*].configMapRef",
		"spec.containers[*].volumeMounts", "spec.initContainers[*].volumeMounts",
	}}},
	Doc: "A pod that needs a missing ConfigMap, or a missing key, gets its node and its GPUs and never starts. " + whenAbsent + " in that namespace.\n\n" +
		"Of a cluster's ConfigMaps only the names are read, and of its Secrets nothing. A ConfigMap or Secret among the inputs is held to its keys.",
	Run: checkReferences,
}

// missing words an object that does not exist, with the near name if there is one.
func missing(pass *rules.Pass, ref cluster.Ref, field, otherwise string) rules.Decision {
	absent := "does not exist"
	if !pass.Cluster.Live() && !pass.Cluster.Trimmed() {
		absent = "is not in this snapshot"
	}
	decision := rules.Decision{Cause: rules.MissingObject, Field: field, Summary: fmt.Sprintf("%s %s.", ref, absent), Fix: phrase.Capital(otherwise) + "."}
	names, _ := pass.Cluster.Names(ref.Kind, ref.Namespace)
	meant, near := nearName(ref.Name, names)
	if near {
		decision.Summary += fmt.Sprintf(" Did you mean %s?", meant)
		decision.Fix = fmt.Sprintf("Write %s, or %s.", meant, otherwise)
		decision.Edits = []rules.Edit{{Field: field, Value: meant}}
	}
	return decision
}

func checkNamespace(pass *rules.Pass) []rules.Decision {
	const field = "metadata.namespace"
	if pass.Operation != rules.Create || pass.Parent != nil || pass.Cluster.Local() || pass.Object.GetNamespace() == "" {
		return nil
	}
	ref := cluster.Ref{Kind: kinds.Namespace, Name: pass.Object.GetNamespace()}
	if apiserver.Exists(ref, pass.Cluster) == cluster.Absent {
		decision := missing(pass, ref, field, "create the Namespace first, or add it to the inputs")
		decision.Outcome = rules.Deny
		return []rules.Decision{decision}
	}
	terminating := cluster.Optional(pass.Cluster, func() bool {
		stored, presence := pass.Cluster.Stored(ref)
		return presence == cluster.Found && stored.GetDeletionTimestamp() != nil
	})
	if !terminating {
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Deny, Cause: rules.MissingObject, Field: field,
		Summary: fmt.Sprintf("%s is being deleted, so nothing new can be created in it.", ref),
		Fix:     "Wait until it is gone and create it again, or use another namespace.",
	}}
}

func checkServiceAccount(pass *rules.Pass) []rules.Decision {
	field := "spec.serviceAccountName"
	if pass.Get(field) == nil {
		field = "spec.serviceAccount"
	}
	name, _ := pass.Get(field).(string)
	ref := pass.Ref(kinds.ServiceAccount, cmp.Or(name, apiserver.DefaultAccount))
	if !demand.AdmitsAnew(pass) || apiserver.Exists(ref, pass.Cluster) != cluster.Absent {
		return nil
	}
	decision := missing(pass, ref, field, "create that ServiceAccount")
	decision.Outcome, decision.RefusedBy = rules.Deny, rules.ByServiceAccount
	return []rules.Decision{decision}
}

func checkReferences(pass *rules.Pass) (decisions []rules.Decision) {
	view := pass.Cluster
	nothingToShow := view.Local() && !view.HasInputs(kinds.ConfigMap) && !view.HasInputs(kinds.Secret)
	if nothingToShow || !mayYetStart(pass) || !mentionsReferences(pass.Submitted.Object["spec"]) {
		return nil
	}
	// A webhook that mounts a ConfigMap makes it too.
	pod := pass.Pod()
	if pass.Object != pass.Submitted {
		pod, _ = cluster.As[corev1.Pod](pass.Submitted)
	}
	for _, reference := range apiserver.References(pod) {
		decision, broken := checkReference(pass, reference)
		if broken {
			decision.Outcome = rules.Block
			decision.Summary += " The pod gets its node and holds its resources there, but never starts."
			decisions = appendDistinct(decisions, []rules.Decision{decision})
		}
	}
	return decisions
}

// mentionsReferences spares most pods their conversion.
func mentionsReferences(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, mentionsReferences)
	case map[string]any:
		for key, entry := range value {
			if strings.HasPrefix(key, "configMap") || strings.HasPrefix(key, "secret") || mentionsReferences(entry) {
				return true
			}
		}
	}
	return false
}

// mayYetStart is false for a pod that runs or has run, and for one that will not be made.
func mayYetStart(pass *rules.Pass) bool {
	if pass.Operation == rules.Stored {
		return pass.Get("status.phase") == string(corev1.PodPending)
	}
	return demand.AdmitsAnew(pass)
}

func checkReference(pass *rules.Pass, reference apiserver.Reference) (rules.Decision, bool) {
	if reference.Kind == kinds.ConfigMap && apiserver.Exists(reference.Ref, pass.Cluster) == cluster.Absent {
		return missing(pass, reference.Ref, reference.NameField, "create that ConfigMap, or mark the reference optional: true"), true
	}
	input := pass.Cluster.Input(reference.Ref)
	// A controller fills in the keys of an account's token.
	if reference.Key == "" || input == nil || input.Object["type"] == string(corev1.SecretTypeServiceAccountToken) {
		return rules.Decision{}, false
	}
	keys := keysOf(pass, reference)
	if slices.Contains(keys, reference.Key) {
		return rules.Decision{}, false
	}
	decision := rules.Decision{
		Cause: rules.MissingObject, Field: reference.KeyField,
		Summary: fmt.Sprintf("%s has no key %s.", reference.Ref, reference.Key),
		Fix:     fmt.Sprintf("Add that key to the %s, or mark the reference optional: true.", reference.Kind.Kind),
	}
	meant, near := nearName(reference.Key, keys)
	if near {
		decision.Summary += fmt.Sprintf(" Did you mean %s?", meant)
		decision.Fix = fmt.Sprintf("Write %s, or add the key to the %s.", meant, reference.Kind.Kind)
		decision.Edits = []rules.Edit{{Field: reference.KeyField, Value: meant}}
	} else if len(keys) > 0 {
		decision.Because = []rules.Evidence{rules.Fact(reference.Ref, "has "+phrase.Few(keys))}
	}
	return decision, true
}

// keysOf returns the keys of an input, with those that the stored ConfigMap keeps through the apply.
func keysOf(pass *rules.Pass, reference apiserver.Reference) (keys []string) {
	fields := []string{"data", "stringData"}
	if reference.Mounted {
		fields = append(fields, "binaryData")
	}
	return cluster.Optional(pass.Cluster, func() []string {
		object, _ := pass.Cluster.Get(reference.Ref)
		for _, field := range fields {
			keys = slices.AppendSeq(keys, maps.Keys(fieldpath.Map(object.Object, field)))
		}
		slices.Sort(keys)
		return slices.Compact(keys)
	})
}
