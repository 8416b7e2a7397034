package grove

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	configLabels = nameLabel + "=" + operatorName + "," + componentLabel + "=operator-configmap"
	configField  = "data[config.yaml]"
	switchField  = "network.autoMNNVLEnabled"
	mountedField = "spec.template.spec.volumes[operator-config].configMap.name"
	switchOnFix  = "have an administrator set the Helm value config." + switchField + " to true"

	domainCRDName     = "computedomains.resource.nvidia.com"
	validatingWebhook = "podcliqueset-validating-webhook"
)

type switchState int

const (
	switchOff switchState = iota
	switchOn
	// switchUnseen counts as on, and the report says so.
	switchUnseen
	// switchUnclear means that what is in view does not settle it.
	switchUnclear
)

// operatorSwitch is the operator's setting for MNNVL.
type operatorSwitch struct {
	state   switchState
	because []rules.Evidence
}

var switchReads = []rules.Read{
	{Kind: kinds.Deployment, Everywhere: true, Fields: []string{
		"spec.template.spec.volumes[name=operator-config].name", "spec.template.spec.volumes[name=operator-config].configMap.name",
	}},
	{Kind: kinds.ConfigMap, Everywhere: true, Labels: configLabels, Extract: switchAlone},
	{Extract: switchAlone, Follow: func(view *cluster.View) []cluster.Query {
		if ref, mounted := mountedConfig(view); mounted {
			return []cluster.Query{{Kind: ref.Kind, Namespace: ref.Namespace, Fields: cluster.ByName(ref.Name)}}
		}
		return nil
	}},
}

// switchAlone keeps the rest of the operator's configuration out of a snapshot.
func switchAlone(configMap map[string]any) map[string]any {
	state := parseSwitch(configMap)
	if state == switchUnclear {
		return map[string]any{configField: "not YAML"}
	}
	return map[string]any{configField: fmt.Sprintf("network: {autoMNNVLEnabled: %t}\n", state == switchOn)}
}

func parseSwitch(configMap map[string]any) switchState {
	var config map[string]any
	if yaml.Unmarshal([]byte(fieldpath.String(configMap, configField)), &config) != nil {
		return switchUnclear
	}
	switch fieldpath.Get(config, switchField) {
	case true:
		return switchOn
	case false, nil:
		return switchOff
	}
	return switchUnclear
}

func mountedConfig(view *cluster.View) (cluster.Ref, bool) {
	operator, found := findOperator(view)
	if !found {
		return cluster.Ref{}, false
	}
	name := fieldpath.String(operator.Deployment.Object, mountedField)
	return cluster.Ref{Kind: kinds.ConfigMap, Namespace: operator.Deployment.GetNamespace(), Name: name}, name != ""
}

func findSwitch(view *cluster.View) operatorSwitch {
	var configs []*unstructured.Unstructured
	var complete bool
	ref, mounted := mountedConfig(view)
	if !mounted {
		ref = cluster.Ref{Kind: kinds.ConfigMap, Name: operatorName + "-cm-*"}
		configs, complete = view.List(cluster.Query{Kind: kinds.ConfigMap, Labels: configLabels})
	} else if config, presence := view.Get(ref); presence == cluster.Found {
		configs = append(configs, config)
	} else {
		complete = presence == cluster.Absent
	}
	switch {
	case len(configs) > 0:
		return switchOfConfigs(configs)
	case complete:
		return operatorSwitch{switchOff, []rules.Evidence{rules.Fact(ref, view.Missing(ref)+", and the switch is off by default")}}
	}
	return operatorSwitch{state: switchUnseen}
}

func switchOfConfigs(configs []*unstructured.Unstructured) (found operatorSwitch) {
	facts := map[switchState]string{switchOn: "sets " + switchField + " to true", switchOff: "does not set " + switchField + " to true", switchUnclear: "has a config.yaml that does not parse"}
	for i, config := range configs {
		state := parseSwitch(config.Object)
		found.because = append(found.because, rules.Fact(cluster.RefOf(config), facts[state]))
		if i > 0 && state != found.state {
			state = switchUnclear
		}
		found.state = state
	}
	return found
}

// switchInView is for advice, which adds no note to the report.
func switchInView(pass *rules.Pass) operatorSwitch {
	type key struct{}
	return rules.Memo(pass, key{}, func() operatorSwitch { return findSwitch(pass.Cluster) })
}

// switchFirst completes the advice to ask for NVLink, which Grove refuses while its switch is off.
func switchFirst(pass *rules.Pass, fix string) string {
	if switchInView(pass).state == switchOff {
		return fix + " The operator's switch is off, so first " + switchOnFix + "."
	}
	return fix
}

// switchOf is for a rule whose answer depends on the switch, since it may add a note to the report.
func switchOf(pass *rules.Pass) operatorSwitch {
	found := switchInView(pass)
	if found.state == switchUnseen {
		pass.Assume("Grove's operator configuration is not in view, so its switch " + switchField + " is taken as on. Helm's default is off.")
	}
	return found
}

var mnnvlSwitch = rules.Rule{
	ID: "grove/mnnvl-switch", Stage: rules.Validate, Kinds: onSets, Reads: switchReads, Run: onSet(checkSwitch),
	Doc: "Grove refuses a new set that asks for multi-node NVLink while the operator's switch is off. " +
		"The switch is " + switchField + " in the operator's ConfigMap, and without a ConfigMap it is off.\n\n" +
		"An update is not checked. Where the configuration cannot be read, the switch is taken as on and the report says so.",
}

func checkSwitch(pass *rules.Pass, s *set) (decisions []rules.Decision) {
	if pass.Operation != rules.Create {
		return nil
	}
	for _, at := range validatedLevels(pass, s) {
		for _, key := range validatedKeys(pass, s) {
			if !s.asks(at, key) {
				continue
			}
			switch found := switchOf(pass); found.state {
			case switchOff:
				decisions = append(decisions, rules.Decision{
					Outcome: rules.Deny, Field: at.field(key), Because: found.because,
					Summary: fmt.Sprintf("The annotation %s on %s needs multi-node NVLink, which is switched off in Grove's operator.", key, at),
					Fix:     "Remove the annotation, or " + switchOnFix + ".",
					Edits:   []rules.Edit{{Field: at.field(key)}},
				})
			case switchUnclear:
				return []rules.Decision{found.unclear(at.field(key), "Whether Grove accepts "+key)}
			}
		}
	}
	return decisions
}

func (o operatorSwitch) unclear(field, what string) rules.Decision {
	return rules.Decision{
		Outcome: rules.Unknown, Field: field, Because: o.because,
		Summary: what + " depends on the operator's switch, which its ConfigMaps do not settle.",
		Fix:     "Bring the Deployment grove-operator into view: the ConfigMap that it mounts counts, and has to parse.",
	}
}

var domainCRD = rules.Rule{
	ID: "grove/computedomain-crd", Stage: rules.Validate, Kinds: onSets, Run: onSet(checkDomainCRD),
	Reads: []rules.Read{
		{Kind: kinds.CRD, Name: domainCRDName, Fields: []string{"spec.group", "spec.versions[*].name", "spec.versions[*].served"}},
		{Kind: kinds.ValidatingWebhooks},
	},
	Doc: "With its switch on and no ComputeDomain CRD that serves v1beta1, Grove's operator exits at start. " +
		"Its webhooks fail closed, so no set can then be created or updated.",
}

func checkDomainCRD(pass *rules.Pass, s *set) []rules.Decision {
	ref := cluster.Ref{Kind: kinds.CRD, Name: domainCRDName}
	if s.generation == beforeMNNVL || pass.Cluster.Local() {
		return nil
	}
	fault := "does not serve v1beta1"
	if definition, presence := pass.Cluster.Get(ref); presence == cluster.Found {
		if fieldpath.Bool(definition.Object, "spec.versions[v1beta1].served") {
			return nil
		}
	} else if fault = pass.Cluster.Missing(ref); pass.Cluster.Serves(domainKind.Group) != cluster.Absent {
		return nil
	}
	found := switchOf(pass)
	if found.state != switchOn {
		return nil
	}
	decision := rules.Decision{
		Outcome: rules.Warn, Because: found.because,
		Summary: fmt.Sprintf("Grove's operator cannot start: multi-node NVLink is switched on, and the CRD %s %s.", domainCRDName, fault),
		Fix:     "Have an administrator install NVIDIA's DRA driver, which brings the CRD, or turn " + switchField + " off.",
	}
	webhooks := pass.Cluster.All(cluster.Query{Kind: kinds.ValidatingWebhooks})
	if slices.ContainsFunc(webhooks, func(w *unstructured.Unstructured) bool { return w.GetName() == validatingWebhook }) {
		decision.Outcome = rules.Deny
		decision.Summary += " Its webhooks fail closed."
	}
	return []rules.Decision{decision}
}
