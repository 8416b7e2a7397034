package kueue

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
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
		Type    string      `json:"type"`
		Status  string      `json:"status"`
		Reason  string      `json:"reason"`
		Message string      `json:"message"`
		Since   metav1.Time `json:"lastTransitionTime"`
	}
	conditions []condition
	// conditioned is any object of which only the conditions are read.
	conditioned struct {
		Metadata identity `json:"metadata"`
		Status   struct {
			Conditions conditions `json:"conditions"`
		} `json:"status"`
	}

	localQueue struct {
		Metadata identity `json:"metadata"`
		Spec     struct {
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
	// clusterQueue also holds a Cohort, which has resourceGroups, a weight and a parent.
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
			AdmissionScope struct {
				Mode string `json:"admissionMode"`
			} `json:"admissionScope"`
			FairSharing struct {
				Weight *resource.Quantity `json:"weight"`
			} `json:"fairSharing"`
			FlavorFungibility struct {
				WhenCanBorrow  string `json:"whenCanBorrow"`
				WhenCanPreempt string `json:"whenCanPreempt"`
				Preference     string `json:"preference"`
			} `json:"flavorFungibility"`
			Preemption struct {
				WithinClusterQueue  string `json:"withinClusterQueue"`
				ReclaimWithinCohort string `json:"reclaimWithinCohort"`
				BorrowWithinCohort  struct {
					Policy    string `json:"policy"`
					Threshold *int64 `json:"maxPriorityThreshold"`
				} `json:"borrowWithinCohort"`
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
			Parameters     struct {
				Name string `json:"name"`
			} `json:"parameters"`
		} `json:"spec"`
		Status struct {
			Conditions conditions `json:"conditions"`
		} `json:"status"`
	}
	// checkConfig is a ProvisioningRequestConfig or a MultiKueueConfig.
	checkConfig struct {
		Spec struct {
			ManagedResources []string `json:"managedResources"`
			Clusters         []string `json:"clusters"`
		} `json:"spec"`
	}
	topologyObject struct {
		Spec struct {
			Levels []struct {
				NodeLabel string `json:"nodeLabel"`
			} `json:"levels"`
		} `json:"spec"`
	}
	priorityClass struct {
		Value int64 `json:"value"`
	}
)

var queueReads = slices.Concat(installReads, deviceReads, checkReads, workloadReads, []rules.Read{
	{Kind: kinds.Namespace},
	{Kind: kinds.LimitRange, Fields: []string{"spec"}},
	{Kind: kinds.RuntimeClass, Fields: []string{"overhead", "scheduling"}},
	{Kind: kinds.Job, Fields: []string{rules.AnnotationField(minParallelismAnnotation)}},
	{Kind: kinds.Pod, Fields: []string{
		"metadata.annotations[" + prefix + "*]", "spec.schedulingGates", "spec.nodeSelector", "spec.affinity", "spec.tolerations", "spec.runtimeClassName", "spec.overhead", "spec.resources",
		"spec.containers[*].resources", "spec.initContainers[*].resources", "spec.initContainers[*].restartPolicy", "spec.resourceClaims", "spec.priorityClassName", "status.phase",
	}},
	{Kind: kinds.Pod, Everywhere: true, Fields: placedFields},
	{Kind: flavorKind, Fields: []string{"spec"}},
	{Kind: localQueueKind, Everywhere: true, Fields: []string{"spec"}},
	{Kind: clusterQueueKind, Fields: []string{"spec", "status.conditions", "status.pendingWorkloads", "status.flavorsReservation"}},
	{Kind: cohortKind, Fields: []string{"spec"}},
	{Kind: topologyKind, Fields: []string{"spec.levels"}},
	{Kind: priorityKind, Fields: []string{"value"}},
})

func (c conditions) get(kind string) condition {
	if i := slices.IndexFunc(c, func(c condition) bool { return c.Type == kind }); i >= 0 {
		return c[i]
	}
	return condition{}
}

func (c conditions) holds(kind string) bool { return c.get(kind).Status == "True" }
func (c conditions) fails(kind string) bool { return c.get(kind).Status == "False" }

func (q *clusterQueue) ref() cluster.Ref {
	return cluster.Ref{Kind: clusterQueueKind, Name: q.Metadata.Name}
}

// cohort is the one above a queue, or above a Cohort.
func (q *clusterQueue) cohort() string {
	return cmp.Or(q.Spec.CohortName, q.Spec.Cohort, q.Spec.ParentName, q.Spec.Parent)
}

func (q *clusterQueue) strict() bool { return q.Spec.QueueingStrategy == "StrictFIFO" }

func (q *clusterQueue) ordersByUse() bool {
	return q.Spec.AdmissionScope.Mode == "UsageBasedAdmissionFairSharing"
}

func (q *clusterQueue) covers(name string) bool {
	return slices.ContainsFunc(q.Spec.ResourceGroups, func(group resourceGroup) bool { return slices.Contains(group.CoveredResources, name) })
}

func (q *clusterQueue) checks() []checkRule {
	checks := slices.Clone(q.Spec.ChecksStrategy.AdmissionChecks)
	for _, name := range q.Spec.AdmissionChecks {
		checks = append(checks, checkRule{Name: name})
	}
	return checks
}

func (t *topologyObject) levels() (labels []string) {
	for _, level := range t.Spec.Levels {
		labels = append(labels, level.NodeLabel)
	}
	return labels
}

func stopped(policy string) bool { return policy != "" && policy != "None" }
