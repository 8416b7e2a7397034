package kueue

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/shape"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// The parts of Kueue's objects that decide admission, in both API versions.
type (
	identity struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	}
	condition struct {
		Type    string `json:"type"`
		Status  string `json:"status"`
		Reason  string `json:"reason"`
		Message string `json:"message"`
	}
	conditions []condition

	localQueue struct {
		Spec struct {
			ClusterQueue string `json:"clusterQueue"`
			StopPolicy   string `json:"stopPolicy"`
		} `json:"spec"`
	}
	resourceQuota struct {
		Name           string             `json:"name"`
		NominalQuota   resource.Quantity  `json:"nominalQuota"`
		BorrowingLimit *resource.Quantity `json:"borrowingLimit"`
		LendingLimit   *resource.Quantity `json:"lendingLimit"`
	}
	resourceGroup struct {
		CoveredResources []string `json:"coveredResources"`
		Flavors          []struct {
			Name      string          `json:"name"`
			Resources []resourceQuota `json:"resources"`
		} `json:"flavors"`
	}
	checkRule struct {
		Name      string   `json:"name"`
		OnFlavors []string `json:"onFlavors"`
	}
	// clusterQueue also holds a Cohort, which has resourceGroups and a parent.
	clusterQueue struct {
		Metadata identity `json:"metadata"`
		Spec     struct {
			Cohort            string                `json:"cohort"`
			CohortName        string                `json:"cohortName"`
			ParentName        string                `json:"parentName"`
			Parent            string                `json:"parent"`
			StopPolicy        string                `json:"stopPolicy"`
			QueueingStrategy  string                `json:"queueingStrategy"`
			NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`
			ResourceGroups    []resourceGroup       `json:"resourceGroups"`
			AdmissionChecks   []string              `json:"admissionChecks"`
			ChecksStrategy    struct {
				AdmissionChecks []checkRule `json:"admissionChecks"`
			} `json:"admissionChecksStrategy"`
			FlavorFungibility struct {
				WhenCanBorrow  string `json:"whenCanBorrow"`
				WhenCanPreempt string `json:"whenCanPreempt"`
			} `json:"flavorFungibility"`
			Preemption struct {
				WithinClusterQueue  string `json:"withinClusterQueue"`
				ReclaimWithinCohort string `json:"reclaimWithinCohort"`
			} `json:"preemption"`
		} `json:"spec"`
		Status struct {
			Conditions         conditions `json:"conditions"`
			PendingWorkloads   int64      `json:"pendingWorkloads"`
			FlavorsReservation []struct {
				Name      string `json:"name"`
				Resources []struct {
					Name  string            `json:"name"`
					Total resource.Quantity `json:"total"`
				} `json:"resources"`
			} `json:"flavorsReservation"`
		} `json:"status"`
	}
	admissionCheck struct {
		Spec struct {
			ControllerName string `json:"controllerName"`
		} `json:"spec"`
		Status struct {
			Conditions conditions `json:"conditions"`
		} `json:"status"`
	}
	topology struct {
		Spec struct {
			Levels []struct {
				NodeLabel string `json:"nodeLabel"`
			} `json:"levels"`
		} `json:"spec"`
	}
	workload struct {
		Metadata identity `json:"metadata"`
		Spec     struct {
			QueueName string `json:"queueName"`
			Active    *bool  `json:"active"`
			PodSets   []struct {
				Name     string                 `json:"name"`
				Count    *int32                 `json:"count"`
				Template corev1.PodTemplateSpec `json:"template"`
			} `json:"podSets"`
		} `json:"spec"`
		Status struct {
			Conditions  conditions `json:"conditions"`
			ClusterName string     `json:"clusterName"`
			Admission   struct {
				ClusterQueue      string `json:"clusterQueue"`
				PodSetAssignments []struct {
					Name          string                       `json:"name"`
					Flavors       map[string]string            `json:"flavors"`
					ResourceUsage map[string]resource.Quantity `json:"resourceUsage"`
				} `json:"podSetAssignments"`
			} `json:"admission"`
			AdmissionChecks []struct {
				Name    string `json:"name"`
				State   string `json:"state"`
				Message string `json:"message"`
			} `json:"admissionChecks"`
		} `json:"status"`
	}
)

var queueReads = []rules.Read{
	{Kind: kinds.ConfigMap, Name: configName, Everywhere: true, Fields: []string{"data[" + configKey + "]"}},
	{Kind: kinds.Namespace},
	{Kind: kinds.LimitRange, Fields: []string{"spec"}},
	{Kind: kinds.RuntimeClass, Fields: []string{"overhead", "scheduling"}},
	{Kind: kinds.Job, Fields: []string{"spec.suspend", "status.conditions[*].type", "status.conditions[*].status", rules.AnnotationField(minParallelismAnnotation)}},
	{Kind: kinds.Pod, Fields: []string{
		"metadata.annotations[" + prefix + "*]", "spec.schedulingGates", "spec.nodeSelector", "spec.affinity", "spec.tolerations", "spec.runtimeClassName", "spec.overhead", "spec.resources",
		"spec.containers[*].resources", "spec.initContainers[*].resources", "spec.initContainers[*].restartPolicy", "status.phase",
	}},
	{Kind: kinds.MPIJob, Fields: []string{"spec.runPolicy.suspend"}},
	{Kind: kinds.PyTorchJob, Fields: []string{"spec.runPolicy.suspend"}},
	{Kind: flavorKind, Fields: []string{"spec"}},
	{Kind: localQueueKind, Fields: []string{"spec"}},
	{Kind: clusterQueueKind, Fields: []string{"spec", "status.conditions", "status.pendingWorkloads", "status.flavorsReservation"}},
	{Kind: cohortKind, Fields: []string{"spec"}},
	{Kind: checkKind, Fields: []string{"spec.controllerName", "status.conditions"}},
	{Kind: topologyKind, Fields: []string{"spec.levels"}},
	{Kind: workloadKind, Everywhere: true, Templates: []string{"spec.podSets[*].template"}, Fields: []string{
		"spec.queueName", "spec.active", "spec.podSets[*].name", "spec.podSets[*].count", "status.conditions", "status.clusterName", "status.admission",
		"status.admissionChecks[*].name", "status.admissionChecks[*].state", "status.admissionChecks[*].message",
	}},
}

func (c conditions) get(kind string) condition {
	if i := slices.IndexFunc(c, func(c condition) bool { return c.Type == kind }); i >= 0 {
		return c[i]
	}
	return condition{}
}

func (c conditions) holds(kind string) bool { return c.get(kind).Status == "True" }

func (q *clusterQueue) ref() cluster.Ref {
	return cluster.Ref{Kind: clusterQueueKind, Name: q.Metadata.Name}
}

func (q *clusterQueue) cohort() string { return cmp.Or(q.Spec.CohortName, q.Spec.Cohort) }

func (q *clusterQueue) checks() []checkRule {
	checks := slices.Clone(q.Spec.ChecksStrategy.AdmissionChecks)
	for _, name := range q.Spec.AdmissionChecks {
		checks = append(checks, checkRule{Name: name})
	}
	return checks
}

func (q *clusterQueue) preempts() bool {
	on := func(policy string) bool { return policy != "" && policy != "Never" }
	return on(q.Spec.Preemption.WithinClusterQueue) || (on(q.Spec.Preemption.ReclaimWithinCohort) && q.cohort() != "")
}

func (w *workload) ref() cluster.Ref {
	return cluster.Ref{Kind: workloadKind, Namespace: w.Metadata.Namespace, Name: w.Metadata.Name}
}

func stopped(policy string) bool { return policy != "" && policy != "None" }

func convert[T any](object *unstructured.Unstructured) *T {
	if slices.ContainsFunc(shape.Check[T](object.Object, ""), func(f shape.Fault) bool { return f.Problem == shape.WrongType }) {
		return nil
	}
	if converted, ok := cluster.As[T](object); ok {
		return converted
	}
	return nil
}
