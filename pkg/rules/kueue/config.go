package kueue

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	configName = "kueue-manager-config"
	configKey  = "controller_manager_config.yaml"
)

var (
	rayJob     = schema.GroupKind{Group: "ray.io", Kind: "RayJob"}
	rayCluster = schema.GroupKind{Group: "ray.io", Kind: "RayCluster"}
	rayService = schema.GroupKind{Group: "ray.io", Kind: "RayService"}
	trainJob   = schema.GroupKind{Group: "trainer.kubeflow.org", Kind: "TrainJob"}
	appWrapper = schema.GroupKind{Group: "workload.codeflare.dev", Kind: "AppWrapper"}

	heldKinds = []schema.GroupKind{
		kinds.Job, kinds.JobSet, kinds.MPIJob, kinds.PyTorchJob, trainJob, appWrapper, rayJob, rayCluster, rayService,
		kinds.LeaderWorkerSet, kinds.Pod, kinds.Deployment, kinds.StatefulSet,
	}
)

// integration is how Kueue handles one kind.
type integration struct {
	// framework is the kind's entry in integrations.frameworks.
	framework string
	// suspend is the field that holds a job back. Kinds without one are held through their pods.
	suspend string
	// stock, if set, says in which releases the stock configuration lists the kind.
	stock *rules.Trait
}

var integrations = map[schema.GroupKind]integration{
	kinds.Job:             {"batch/job", "spec.suspend", nil},
	kinds.JobSet:          {"jobset.x-k8s.io/jobset", "spec.suspend", nil},
	kinds.MPIJob:          {"kubeflow.org/mpijob", "spec.runPolicy.suspend", nil},
	kinds.PyTorchJob:      {"kubeflow.org/pytorchjob", "spec.runPolicy.suspend", nil},
	trainJob:              {"trainer.kubeflow.org/trainjob", "spec.suspend", nil},
	appWrapper:            {"workload.codeflare.dev/appwrapper", "spec.suspend", nil},
	rayJob:                {"ray.io/rayjob", "spec.suspend", nil},
	rayCluster:            {"ray.io/raycluster", "spec.suspend", nil},
	rayService:            {"ray.io/rayservice", "spec.rayClusterConfig.suspend", holdsRayServices},
	kinds.LeaderWorkerSet: {"leaderworkerset.x-k8s.io/leaderworkerset", "", holdsPods},
	kinds.Pod:             {"pod", "", holdsPods},
	kinds.Deployment:      {"deployment", "", holdsPods},
	kinds.StatefulSet:     {"statefulset", "", holdsPods},
}

// configuration is the part of the controller's configuration that bears on admission.
type configuration struct {
	inView    bool
	namespace string

	ManageAll    bool                  `json:"manageJobsWithoutQueueName"`
	Namespaces   *metav1.LabelSelector `json:"managedJobsNamespaceSelector"`
	FeatureGates map[string]bool       `json:"featureGates"`
	Integrations struct {
		Frameworks []string `json:"frameworks"`
	} `json:"integrations"`
	Resources struct {
		ExcludePrefixes    []string `json:"excludeResourcePrefixes"`
		QuotaCheckStrategy string   `json:"quotaCheckStrategy"`
		Transformations    []struct {
			Input string `json:"input"`
		} `json:"transformations"`
	} `json:"resources"`
}

type configKeyOfMemo struct{}

func configOf(pass *rules.Pass) *configuration {
	return rules.Memo(pass, configKeyOfMemo{}, func() *configuration {
		found := pass.Cluster.All(cluster.Query{Kind: kinds.ConfigMap, Fields: cluster.ByName(configName)})
		if len(found) == 0 {
			return &configuration{}
		}
		config := &configuration{inView: true, namespace: found[0].GetNamespace()}
		text := fieldpath.String(found[0].Object, fieldpath.Key("data", configKey))
		if text == "" || yaml.Unmarshal([]byte(text), config) != nil {
			pass.Assume("The ConfigMap " + configName + " holds no readable " + configKey + ", so it is left out of account.")
			return &configuration{}
		}
		return config
	})
}

func (c *configuration) handles(pass *rules.Pass, kind schema.GroupKind) bool {
	entry, known := integrations[kind]
	switch listed := c.Integrations.Frameworks; {
	case !known:
		return false
	case listed == nil:
		return entry.stock == nil || pass.Has(entry.stock)
	case kind == kinds.Pod:
		// The kinds that are held through their pods switch this one on.
		return slices.ContainsFunc(heldKinds, func(k schema.GroupKind) bool {
			return integrations[k].suspend == "" && slices.Contains(listed, integrations[k].framework)
		})
	default:
		return slices.Contains(listed, entry.framework)
	}
}

func (c *configuration) manages(pass *rules.Pass, namespace string) bool {
	if c.Namespaces == nil {
		return namespace != metav1.NamespaceSystem && namespace != cmp.Or(c.namespace, "kueue-system")
	}
	matches, known := selects(pass, c.Namespaces, namespace)
	if !known {
		pass.Assume("The labels of namespace " + namespace + " are not in view, so Kueue is taken to manage it.")
	}
	return matches || !known
}

// selects reports whether a selector matches a namespace, and whether the labels in view settle that.
func selects(pass *rules.Pass, selector *metav1.LabelSelector, namespace string) (matches, known bool) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return false, true
	}
	requirements, _ := parsed.Requirements()
	if len(requirements) == 0 {
		return parsed.Empty(), true
	}
	have, known := pass.Cluster.NamespaceLabels(namespace)
	return parsed.Matches(labels.Set(have)), known || !slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return !labels.Set(have).Has(r.Key()) })
}

func topologyOn(pass *rules.Pass) bool {
	if on, set := configOf(pass).FeatureGates["TopologyAwareScheduling"]; set {
		return on
	}
	return pass.Has(topologyByDefault)
}
