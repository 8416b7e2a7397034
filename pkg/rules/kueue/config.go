package kueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/operator"
)

const (
	configName   = "kueue-manager-config"
	configKey    = "controller_manager_config.yaml"
	configField  = "data[" + configKey + "]"
	configLabels = nameLabel + "=kueue"
)

// configuration is the part of the controller's configuration that bears on admission.
// Unless presence is Found, it is empty and stands for the stock one.
type configuration struct {
	ref      cluster.Ref
	presence cluster.Presence
	// fault is why it does not parse.
	fault error

	APIVersion string                `json:"apiVersion"`
	ManageAll  bool                  `json:"manageJobsWithoutQueueName"`
	Namespaces *metav1.LabelSelector `json:"managedJobsNamespaceSelector"`
	// FeatureGates include those of the controller's arguments.
	FeatureGates map[string]bool `json:"featureGates"`
	Integrations struct {
		Frameworks []string `json:"frameworks"`
	} `json:"integrations"`
	Resources struct {
		ExcludePrefixes    []string         `json:"excludeResourcePrefixes"`
		QuotaCheckStrategy string           `json:"quotaCheckStrategy"`
		Transformations    []transformation `json:"transformations"`
		DeviceMappings     []deviceMapping  `json:"deviceClassMappings"`
	} `json:"resources"`
	FairSharing *struct {
		Enable     bool     `json:"enable"`
		Strategies []string `json:"preemptionStrategies"`
	} `json:"fairSharing"`
	WaitForPodsReady struct {
		Enable         bool  `json:"enable"`
		BlockAdmission *bool `json:"blockAdmission"`
	} `json:"waitForPodsReady"`
}

type transformation struct {
	Input      string                       `json:"input"`
	Strategy   string                       `json:"strategy"`
	MultiplyBy string                       `json:"multiplyBy"`
	Outputs    map[string]resource.Quantity `json:"outputs"`
}

type deviceMapping struct {
	Name    string   `json:"name"`
	Classes []string `json:"deviceClassNames"`
	Sources []any    `json:"sources"`
}

type configKeyOfMemo struct{}

func configOf(pass *rules.Pass) *configuration {
	return rules.Memo(pass, configKeyOfMemo{}, func() *configuration {
		view := pass.Cluster
		controller := cluster.Optional(view, func() *operator.Container { return controllerOf(view) })
		config := readConfig(findConfig(view, controller != nil))
		if config.fault != nil {
			pass.Assume("Kueue's configuration in " + config.ref.String() + " does not parse, so it is taken to hold the objects that the stock one does.")
		}
		if controller == nil {
			return config
		}
		config.ref.Namespace = controller.Deployment.GetNamespace()
		gates := flagGates(controller.Fields)
		maps.Copy(gates, config.FeatureGates)
		config.FeatureGates = gates
		return config
	})
}

// findConfig follows the controller's volume. Without that, it goes by the stock name, and then by the chart's label.
func findConfig(view *cluster.View, controllerInView bool) (cluster.Ref, *unstructured.Unstructured, cluster.Presence) {
	if controllerInView {
		if ref, mounted := mountedConfig(view); mounted {
			object, presence := view.Get(ref)
			return ref, object, presence
		}
	}
	named, complete := view.List(cluster.Query{Kind: kinds.ConfigMap, Fields: cluster.ByName(configName)})
	if len(named) > 0 {
		return cluster.RefOf(named[0]), named[0], cluster.Found
	}
	labelled := cluster.Optional(view, func() []*unstructured.Unstructured {
		return view.All(cluster.Query{Kind: kinds.ConfigMap, Labels: configLabels})
	})
	for _, object := range labelled {
		if fieldpath.String(object.Object, configField) != "" {
			return cluster.RefOf(object), object, cluster.Found
		}
	}
	stock := cluster.Ref{Kind: kinds.ConfigMap, Namespace: "kueue-system", Name: configName}
	if complete {
		return stock, nil, cluster.Absent
	}
	return stock, nil, cluster.Unknown
}

func readConfig(ref cluster.Ref, object *unstructured.Unstructured, presence cluster.Presence) *configuration {
	config := &configuration{ref: ref, presence: presence}
	if presence != cluster.Found {
		return config
	}
	text := fieldpath.String(object.Object, configField)
	if text == "" {
		return &configuration{ref: ref, fault: fmt.Errorf("it has no key %s", configKey)}
	}
	if err := yaml.Unmarshal([]byte(text), config); err != nil {
		return &configuration{ref: ref, fault: err}
	}
	return config
}

// unreadable is the answer if the configuration does not parse, or nil.
func (c *configuration) unreadable() *answer {
	if c.fault == nil {
		return nil
	}
	result := undecided("Kueue's configuration in "+c.ref.String()+" does not parse", "An administrator has to correct it: the controller cannot restart with it.")
	result.Because = []rules.Evidence{rules.Fact(c.ref, "cannot be read: "+c.fault.Error())}
	return result
}

// assumeInstallation states what is taken for granted about a controller that holds the subject.
func assumeInstallation(pass *rules.Pass) {
	if config := configOf(pass); config.presence != cluster.Found && config.fault == nil {
		pass.Assume("Kueue's configuration is not in view, so the stock one is assumed.")
	}
	if !holds(pass.Cluster, cluster.Ref{Kind: kinds.Deployment}, flagField) {
		pass.Assume("This snapshot does not hold the arguments of Kueue's controller, so they are taken to change no feature gate.")
	}
}

// hasSwitches reports whether a section needs enable: true, and is not on by being there.
func (c *configuration) hasSwitches() bool { return strings.HasSuffix(c.APIVersion, "/v1beta1") }

var bothStrategies = []quota.Strategy{quota.FinalShare, quota.InitialShare}

func (c *configuration) strategies() (strategies []quota.Strategy) {
	if c.FairSharing == nil || (c.hasSwitches() && !c.FairSharing.Enable) {
		return nil
	}
	for _, name := range c.FairSharing.Strategies {
		if name == "LessThanInitialShare" {
			strategies = append(strategies, quota.InitialShare)
		} else {
			strategies = append(strategies, quota.FinalShare)
		}
	}
	if len(strategies) == 0 {
		return bothStrategies
	}
	return strategies
}

func (c *configuration) blocksAdmission() bool {
	block := c.WaitForPodsReady.BlockAdmission
	if c.hasSwitches() {
		return c.WaitForPodsReady.Enable && (block == nil || *block)
	}
	return block != nil && *block
}

func (c *configuration) manages(pass *rules.Pass, namespace string) bool {
	if c.Namespaces == nil {
		return namespace != metav1.NamespaceSystem && namespace != cmp.Or(c.ref.Namespace, "kueue-system")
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
