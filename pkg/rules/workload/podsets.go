package workload

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var derivePods = rules.Rule{
	ID:    "workload/pods",
	Stage: rules.Derive,
	Kinds: workloads.KindsOf(workloads.Table),
	Doc: "One pod is derived for each template of a workload, and meets the rules as a new Pod would. " +
		"That is how the diff of a Deployment shows what a pod webhook does.\n\n" +
		"A CronJob whose job template is labelled for another system, such as a queue, derives its Job first. " +
		"So does a kind whose controller makes other workloads, such as a TrainJob its JobSet.",
	Also: []rules.Topic{{
		ID: runtimeRule,
		Doc: "A runtime or preset that completes a workload's pods is missing, or is not in view. What the workload itself says of its pods is still judged. " +
			"A denial of such a pod is only a warning, since the runtime may mend it.",
	}},
	Run: derive,
}

func derive(pass *rules.Pass) []rules.Decision {
	if pass.Kind == kinds.CronJob && labelledForOthers(pass) {
		deriveJob(pass)
		return nil
	}
	if pass.KindOf(pass.Object).Makes != nil {
		return deriveMade(pass)
	}
	if len(pass.PodSets) == 0 && pass.Operation != rules.Stored {
		return []rules.Decision{{
			Outcome: rules.Block, Field: "spec",
			Summary: "The " + pass.Kind.Kind + " has no pod template, so no pod comes of it.",
			Fix:     "Add the template, or check its indentation.",
		}}
	}
	if !pass.Result.Queue.Elsewhere() {
		pass.DerivePods()
	}
	return nil
}

func labelledForOthers(pass *rules.Pass) bool {
	for key := range fieldpath.Map(pass.Object.Object, "spec.jobTemplate.metadata.labels") {
		if strings.Contains(key, "/") && !strings.Contains(key, "kubernetes.io/") && !strings.HasPrefix(key, "helm.sh/") {
			return true
		}
	}
	return false
}

func deriveJob(pass *rules.Pass) {
	job := rules.Apply(&unstructured.Unstructured{Object: fieldpath.Map(pass.Object.Object, "spec.jobTemplate")},
		rules.Edit{Field: "apiVersion", Value: "batch/v1"}, rules.Edit{Field: "kind", Value: "Job"},
		rules.Edit{Field: "metadata.name", Value: pass.DerivedName()}, rules.Edit{Field: "metadata.namespace", Value: pass.Object.GetNamespace()})
	pass.Derived = append(pass.Derived, rules.Derived{Object: job, Before: job, Paths: map[string]string{"": "spec.jobTemplate"}})
}

var jobDefaults = rules.Rule{
	ID:    "workload/job-defaults",
	Stage: rules.Mutate,
	Kinds: []schema.GroupKind{kinds.Job},
	Doc:   "The API server gives a Job without labels those of its pod template, before any webhook sees it.",
	Run: func(pass *rules.Pass) []rules.Decision {
		if inherited := fieldpath.Map(pass.Object.Object, "spec.template.metadata.labels"); len(inherited) > 0 && len(fieldpath.Map(pass.Object.Object, "metadata.labels")) == 0 {
			pass.SetDefault("metadata.labels", inherited)
		}
		return nil
	},
}
