package fluid

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	cacheKeyPrefix = "fluid.io/s-"
	fuseKeyPrefix  = "fluid.io/f-"
	longestKey     = 62
)

// mount is what one claim resolves to. It is the same for every pod of a namespace.
type mount struct {
	claim string
	// ref names the Dataset; it is zero for an ordinary claim.
	ref              cluster.Ref
	dataset, runtime *unstructured.Unstructured
	engine           runtimeType
	// presumed is set for an input Dataset that has yet to bind.
	presumed bool
	// fault is the denial or the unknown that ended the resolution.
	fault *rules.Decision
}

func (m *mount) runtimeRef() cluster.Ref {
	return cluster.Ref{Kind: m.engine.groupKind(), Namespace: m.ref.Namespace, Name: m.ref.Name}
}

// key returns the node label with the given prefix.
func (m *mount) key(pass *rules.Pass, prefix string) string {
	key := prefix + m.ref.Namespace + "-" + m.ref.Name
	switch {
	case len(key) <= longestKey || m.dataset == nil || !pass.Has(shortensKeys):
		return key
	case m.dataset.GetUID() != "":
		return prefix + string(m.dataset.GetUID())
	case pass.Cluster.IsInput(m.ref) && len(validation.IsQualifiedName(key)) > 0:
		return prefix + futureUID
	}
	return key
}

// futureUID stands for the UID that an input Dataset will get, in a key that would else be no valid label.
const futureUID = "DATASET-UID"

// claimUse is a claim and the first volume that names it.
type claimUse struct{ name, field string }

// claims leaves out those that a StatefulSet makes, which are never a dataset's.
func (c *call) claims() (uses []claimUse) {
	for i, volume := range fieldpath.List(c.pod, "spec.volumes") {
		name, isClaim := fieldpath.Get(volume, "persistentVolumeClaim.claimName").(string)
		if isClaim && !c.pass.MakesClaim(name) && !slices.ContainsFunc(uses, func(use claimUse) bool { return use.name == name }) {
			uses = append(uses, claimUse{name, fieldpath.Index("spec.volumes", i) + ".persistentVolumeClaim.claimName"})
		}
	}
	return uses
}

// resolve finds the mounted datasets, and reports whether the chain can be predicted.
func (c *call) resolve() bool {
	for _, use := range c.claims() {
		switch m := c.lookUp(use.name); {
		case m.fault != nil:
			fault := *m.fault
			fault.Field = use.field
			c.decide(ruleDataset, fault)
		case m.dataset != nil:
			c.mounts = append(c.mounts, m)
			c.notePresumption(m, use.field)
		}
	}
	// A claim that is not in view leaves the verdict open, but the other datasets' edits can still be shown.
	return !c.has(rules.Deny) && (len(c.mounts) > 0 || !c.has(rules.Unknown))
}

func (c *call) notePresumption(m *mount, field string) {
	if !m.presumed {
		return
	}
	summary := fmt.Sprintf("Dataset %s is taken to bind to its %s and to get its claim.", m.ref.Name, m.engine.kind)
	if c.pass.Parent == nil {
		summary += " Until it has, the pod is refused, so apply the pod after it."
	}
	if m.dataset.GetUID() == "" && len(cacheKeyPrefix+m.ref.Namespace+"-"+m.ref.Name) > longestKey && c.pass.Has(shortensKeys) {
		summary += " Its node key is too long, so in the cluster the Dataset's UID will stand for namespace and name."
	}
	c.decide(ruleDataset, rules.Decision{Outcome: rules.Note, Field: field, Summary: summary})
}

// visibleDatasets returns the datasets that a pod which never meets the webhook mounts, without their runtimes.
func (c *call) visibleDatasets() (mounts []*mount) {
	for _, use := range c.claims() {
		name := ""
		if claim, presence := c.pass.Cluster.Get(c.pass.Ref(kinds.VolumeClaim, use.name)); presence == cluster.Found {
			name = datasetOf(c.pass, claim)
		} else if c.pass.Cluster.IsInput(c.pass.Ref(datasetKind, use.name)) {
			name = use.name
		}
		if name != "" {
			m := &mount{claim: use.name, ref: c.pass.Ref(datasetKind, name)}
			m.dataset, _ = c.pass.Cluster.Get(m.ref)
			mounts = append(mounts, m)
		}
	}
	return mounts
}

// resolver follows one claim. Its fields are the memo's key.
type resolver struct {
	namespace, claim         string
	skipPrecheck, serverless bool
}

func (c *call) lookUp(claim string) *mount {
	skip, _ := c.annotation(skipPrecheckAnnotation)
	r := resolver{c.namespace, claim, skip == "true" && c.pass.Has(skipsPrecheck), c.serverless()}
	return rules.Memo(c.pass, r, func() *mount {
		m := &mount{claim: claim}
		if m.fault = r.findDataset(c.pass, m); m.fault == nil && m.dataset != nil {
			m.fault = findRuntime(c.pass, m, r.skipPrecheck)
		}
		return m
	})
}

func refusal(because, fix string) *rules.Decision {
	return &rules.Decision{Outcome: rules.Deny, Summary: "Fluid's webhook refuses the pod, because " + because + ".", Gist: "Fluid finds that " + because, Fix: fix}
}

func notInView(pass *rules.Pass, ref cluster.Ref) *rules.Decision {
	return new(pass.NotInView("", "What Fluid's webhook does", ref))
}

// datasetOf returns the name of a claim's dataset, or "" for an ordinary claim.
func datasetOf(pass *rules.Pass, claim *unstructured.Unstructured) string {
	labels := fieldpath.Strings(claim.Object, "metadata.labels")
	for _, manager := range []string{managedByLabel, wrappedByLabel} {
		if name, present := labels[manager]; present {
			return cmp.Or(name, claim.GetName())
		}
	}
	for key := range labels {
		if key == cacheKeyPrefix+claim.GetNamespace()+"-"+claim.GetName() || (strings.HasPrefix(key, cacheKeyPrefix) && pass.Has(matchesKeyPrefix)) {
			return claim.GetName()
		}
	}
	return ""
}

func (r resolver) findDataset(pass *rules.Pass, m *mount) *rules.Decision {
	view, claimRef := pass.Cluster, pass.Ref(kinds.VolumeClaim, r.claim)
	name := r.claim
	switch claim, presence := view.Get(claimRef); {
	case presence == cluster.Found:
		if name = datasetOf(pass, claim); name == "" {
			return nil
		}
	case view.IsInput(pass.Ref(datasetKind, name)):
		m.presumed = true
	case presence == cluster.Unknown:
		return notInView(pass, claimRef)
	case r.serverless || pass.Has(needsEveryClaim):
		return missingClaim(pass, claimRef)
	default:
		return nil
	}
	m.ref = pass.Ref(datasetKind, name)
	dataset, presence := view.Get(m.ref)
	switch m.dataset = dataset; presence {
	case cluster.Unknown:
		return notInView(pass, m.ref)
	case cluster.Absent:
		return refusal(fmt.Sprintf("claim %s is labelled as a dataset's, and %s %s", r.claim, m.ref, view.Missing(m.ref)),
			fmt.Sprintf("Create Dataset %s with its runtime, or remove the fluid.io labels from the claim if they were copied from another.", name))
	default:
		return nil
	}
}

func missingClaim(pass *rules.Pass, ref cluster.Ref) *rules.Decision {
	because := fmt.Sprintf("%s %s", ref, pass.Cluster.Missing(ref))
	if _, presence := pass.Cluster.Get(pass.Ref(datasetKind, ref.Name)); presence == cluster.Found {
		return refusal(because+": Dataset "+ref.Name+" is not bound yet, and gets its claim only then",
			fmt.Sprintf("Give Dataset %s a runtime of the same name, and wait until it is Bound. A controller then retries by itself.", ref.Name))
	}
	return refusal(because, "Create the claim first, or correct its name. Fluid looks up every claim of an opted-in pod, dataset or not.")
}

func findRuntime(pass *rules.Pass, m *mount, skipPrecheck bool) *rules.Decision {
	phase, typeName := fieldpath.String(m.dataset.Object, "status.phase"), fieldpath.String(m.dataset.Object, "status.runtimes[0].type")
	unbound := phase == "" || phase == "NotBound"
	bindFix := fmt.Sprintf("Check that a runtime named %s exists and is ready, and wait until the Dataset is Bound. A controller then retries by itself.", m.ref.Name)
	switch {
	case unbound && pass.Cluster.IsInput(m.ref):
		return cmp.Or(presumeRuntime(pass, m), checkRuntime(pass, m))
	case unbound && !skipPrecheck:
		return refusal(fmt.Sprintf("Dataset %s is not bound", m.ref.Name), bindFix)
	case typeName == "":
		return refusal(fmt.Sprintf("the status of Dataset %s names no runtime", m.ref.Name), bindFix)
	}
	var known bool
	if m.engine, known = runtimeTypeNamed(typeName); !known {
		return unknownEngine(pass, m, typeName)
	}
	if fault := checkRuntime(pass, m); fault != nil {
		return fault
	}
	runtime, presence := pass.Cluster.Get(m.runtimeRef())
	switch m.runtime = runtime; presence {
	case cluster.Unknown:
		return notInView(pass, m.runtimeRef())
	case cluster.Absent:
		return refusal(fmt.Sprintf("%s, to which Dataset %s is bound, %s", m.runtimeRef(), m.ref.Name, pass.Cluster.Missing(m.runtimeRef())),
			"Create that runtime again, with the Dataset's name.")
	default:
		return checkRuntime(pass, m)
	}
}

func unknownEngine(pass *rules.Pass, m *mount, typeName string) *rules.Decision {
	return refusal(fmt.Sprintf("Dataset %s has a runtime of type %s, which %s does not know", m.ref.Name, typeName, pass.Named(component)),
		"Move the Dataset to a runtime that this release supports, such as an AlluxioRuntime.")
}

// presumeRuntime finds the runtime that an input Dataset will bind to.
func presumeRuntime(pass *rules.Pass, m *mount) *rules.Decision {
	m.presumed = true
	if runtime, engine, presence := runtimeNamed(pass.Cluster, m.ref); presence == cluster.Found {
		m.runtime, m.engine = runtime, engine
		return nil
	} else if target, refers := strings.CutPrefix(fieldpath.String(m.dataset.Object, "spec.mounts[0].mountPoint"), "dataset://"); refers {
		// Fluid gives a reference dataset a ThinRuntime with an empty spec and the target's status.
		parts := append(strings.Split(target, "/"), "")
		m.engine, _ = runtimeTypeNamed(thin)
		m.runtime = &unstructured.Unstructured{Object: map[string]any{}}
		if runtime, _, presence := runtimeNamed(pass.Cluster, cluster.Ref{Namespace: parts[0], Name: parts[1]}); presence == cluster.Found {
			m.runtime.Object["status"] = runtime.Object["status"]
		}
		return nil
	} else if presence == cluster.Unknown {
		return &rules.Decision{
			Outcome: rules.Unknown, Fix: pass.HowToSupply(),
			Summary: fmt.Sprintf("Fluid's webhook admits the pod only once Dataset %s is bound, and no runtime of that name is in view.", m.ref.Name),
		}
	}
	return refusal(fmt.Sprintf("Dataset %s has no runtime of its name and so never binds", m.ref.Name), "Add a runtime, such as an AlluxioRuntime, with the Dataset's name and namespace.")
}

// runtimeNamed looks among the inputs first, which spares a read of each kind.
func runtimeNamed(view *cluster.View, dataset cluster.Ref) (*unstructured.Unstructured, runtimeType, cluster.Presence) {
	answer := cluster.Absent
	for _, inputsOnly := range []bool{true, false} {
		for _, engine := range runtimeTypes {
			ref := cluster.Ref{Kind: engine.groupKind(), Namespace: dataset.Namespace, Name: dataset.Name}
			if inputsOnly && !view.IsInput(ref) {
				continue
			}
			runtime, presence := view.Get(ref)
			if presence == cluster.Found {
				return runtime, engine, presence
			}
			if presence == cluster.Unknown {
				answer = presence
			}
		}
	}
	return nil, runtimeType{}, answer
}

// checkRuntime checks as much of a mount's runtime as is known so far.
func checkRuntime(pass *rules.Pass, m *mount) *rules.Decision {
	if m.engine.only != nil && !pass.Has(m.engine.only) {
		return unknownEngine(pass, m, m.engine.name)
	}
	if m.runtime == nil || m.engine.name != jindo {
		return nil
	}
	targets := fieldpath.String(m.runtime.Object, "spec.fuse.metrics.scrapeTarget")
	if targets == "" || !pass.Has(checksScrape) {
		return nil
	}
	for target := range strings.SplitSeq(targets, ",") {
		switch target {
		case "All", "None":
			return nil
		case "MountPod", "Sidecar":
		default:
			return refusal(fmt.Sprintf("%s has the unknown scrape target %q", m.runtimeRef(), target),
				"Set its spec.fuse.metrics.scrapeTarget to All, None, or MountPod and Sidecar joined by a comma without spaces.")
		}
	}
	return nil
}
