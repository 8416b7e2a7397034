package workload

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var controllerFaults = rules.Rule{
	ID: controllerRule, Stage: rules.Validate, Kinds: refusingKinds(),
	Doc: "The webhook or controller of a workload's kind refuses it, or cannot make its pods. " +
		"Examples are an LLMInferenceService with a worker but no parallelism, and a Volcano Job whose minAvailable exceeds its replicas.",
	Run: func(pass *rules.Pass) (decisions []rules.Decision) {
		if pass.Operation == rules.Stored {
			return nil
		}
		for _, fault := range pass.KindOf(pass.Object).Refuses(pass.Object, pass.Old) {
			decisions = append(decisions, wordFault(fault))
		}
		return decisions
	},
}

func refusingKinds() (all []schema.GroupKind) {
	for _, kind := range workloads.Table {
		if kind.Refuses != nil {
			all = append(all, kind.GroupKind)
		}
	}
	return all
}

var problems = map[workloads.Problem]struct {
	outcome      rules.Outcome
	summary, fix string
	// removes says that taking the field out mends it.
	removes bool
}{
	workloads.WorkerWithoutParallelism: {
		rules.Deny, "A worker needs data or pipeline parallelism.", "Set parallelism.data and dataLocal, or parallelism.pipeline. Or remove the worker.", true,
	},
	workloads.TwoParallelisms:     {rules.Deny, "Data and pipeline parallelism exclude each other.", "Keep one of them.", false},
	workloads.ScalingWithReplicas: {rules.Deny, "replicas and scaling exclude each other.", "Remove replicas.", true},
	workloads.GroupSizeChanged: {
		rules.Deny, "An update cannot change the number of pods in a group.", "Keep the stored parallelism, or delete the service and create it again.", false,
	},
	workloads.MinimumAboveReplicas: {rules.Deny, "minAvailable is more than all tasks' replicas.", "Lower it, or remove it so that all pods are needed.", true},
	workloads.NoMultiNodeController: {
		rules.Block, "A service on several nodes needs Grove or LeaderWorkerSet, and has neither.", "Have an administrator install one, or run it on one node.", true,
	},
	workloads.MultiNodeControllerUnseen: {
		rules.Unknown, "A service on several nodes needs Grove or LeaderWorkerSet, and this snapshot shows neither. It was judged as a LeaderWorkerSet.",
		"Take a snapshot with the snapshot command, or name Grove's release with --assume.", false,
	},
	workloads.RuntimeDisabled: {rules.Block, "The serving runtime that it names is disabled.", "Name another, or have an administrator enable it.", false},
	workloads.TooFewGPUs: {
		rules.Warn, "The head and the workers ask for fewer GPUs than the parallel sizes need.", "Ask for more GPUs in each, or lower tensorParallelSize or pipelineParallelSize.", false,
	},
}

func wordFault(fault workloads.Fault) rules.Decision {
	words := problems[fault.Problem]
	decision := rules.Decision{Rule: controllerRule, Outcome: words.outcome, Field: fault.Field, Summary: words.summary, Fix: words.fix}
	if words.removes {
		decision.Edits = []rules.Edit{{Field: fault.Field}}
	}
	return decision
}
