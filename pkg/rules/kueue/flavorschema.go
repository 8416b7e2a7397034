package kueue

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

const mostEntries = 8

var (
	effects      = []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
	topologyName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
)

var flavorSchema = rules.Rule{
	ID: "kueue/flavor-schema", Stage: rules.Validate, Kinds: onFlavors, ModelsCRD: true,
	Reads: []rules.Read{{Kind: flavorKind, Fields: []string{"spec"}}},
	Doc: "The CRD limits a flavor to 8 labels, taints and tolerations each, and from v0.7 checks effects, operators and topologyName. " +
		"A key that is there counts as set even if it is empty, so value: \"\" beside Exists is refused, unlike on a pod.\n\n" +
		"An update is forgiven a fault in a list that it leaves as stored, unless the fault is a missing operator, effect or nodeLabels.",
	Run: checkFlavorSchema,
}

// schemaFault is a denial, with what decides whether the server forgives it in a stored value.
type schemaFault struct {
	rules.Decision
	// scope is the value that the check is attached to, and check tells the checks on it apart.
	scope, check string
	// unreadable is set when the check fails by reading an absent field.
	unreadable bool
}

func checkFlavorSchema(pass *rules.Pass) (decisions []rules.Decision) {
	faults := slices.Concat(limitFaults(pass), topologyFaults(pass))
	if pass.Has(hasCRDRules) {
		faults = slices.Concat(faults, effectFaults(pass), tolerationFaults(pass, true))
	}
	// A check over a list is plainly false, not unreadable, as soon as one item makes it so.
	plainlyFalse := map[[2]string]bool{}
	for _, fault := range faults {
		if !fault.unreadable {
			plainlyFalse[[2]string{fault.scope, fault.check}] = true
		}
	}
	for _, fault := range faults {
		unchanged := pass.Operation == rules.Stored || (pass.Old != nil && reflect.DeepEqual(pass.Get(fault.scope), fieldpath.Get(pass.Old.Object, fault.scope)))
		if unchanged && plainlyFalse[[2]string{fault.scope, fault.check}] {
			fault.Outcome = rules.Warn
			fault.Summary += " Kubernetes 1.30 and later let that pass only while " + fault.scope + " stays as stored."
		}
		decisions = append(decisions, fault.Decision)
	}
	return decisions
}

func limitFaults(pass *rules.Pass) (faults []schemaFault) {
	for _, field := range []string{labelsField, taintsField, tolerationsField} {
		if n := entries(pass.Get(field)); n > mostEntries {
			faults = append(faults, schemaFault{scope: field, check: "limit", Decision: deny(field,
				fmt.Sprintf("%s has %d entries, and the limit is %d.", field, n, mostEntries), fmt.Sprintf("Remove %d of them.", n-mostEntries))})
		}
	}
	return faults
}

func topologyFaults(pass *rules.Pass) (faults []schemaFault) {
	name, present := pass.Get(topologyField).(string)
	if !present || !pass.Has(hasTopologyName) {
		return nil
	}
	if len(name) > 253 || !topologyName.MatchString(name) {
		faults = append(faults, schemaFault{scope: topologyField, Decision: decode.NotSubdomain(topologyField, "The topologyName", name)})
	}
	if labels := pass.Get(labelsField); entries(labels) == 0 {
		faults = append(faults, schemaFault{scope: "spec", unreadable: labels == nil, Decision: deny(labelsField,
			"A flavor with topologyName needs at least one entry in nodeLabels.", "Add a label that the topology's nodes have.")})
	}
	return faults
}

func badEffect(field, what string, effect any) rules.Decision {
	text, _ := effect.(string)
	found := fmt.Sprintf("the effect %.40q", text)
	if effect == nil {
		found = "no effect"
	}
	meant, near := suggest.Close(text, effects)
	if !near {
		meant = effects[0]
	}
	return deny(field, fmt.Sprintf("%s has %s, but it must be %s.", what, found, phrase.Or(effects)),
		"Write one of those, such as effect: "+meant+".", rules.Edit{Field: field, Value: meant})
}

func effectFaults(pass *rules.Pass) (faults []schemaFault) {
	for i, taint := range fieldpath.List(pass.Object.Object, taintsField) {
		if !slices.Contains(effects, fieldpath.String(taint, "effect")) {
			effect := fieldpath.Get(taint, "effect")
			faults = append(faults, schemaFault{
				scope: taintsField, check: "effect", unreadable: effect == nil,
				Decision: badEffect(fieldpath.Index(taintsField, i)+".effect", fmt.Sprintf("Taint %d", i+1), effect),
			})
		}
	}
	return faults
}

// tolerationFaults judges as the CRD does if emptyIsSet, and else as the early webhook did.
func tolerationFaults(pass *rules.Pass, emptyIsSet bool) (faults []schemaFault) {
	for i, item := range fieldpath.List(pass.Object.Object, tolerationsField) {
		toleration := fieldpath.Map(pruned(item, func(_ string, value any) bool { return !emptyIsSet && value == "" }), "")
		faults = append(faults, faultsOfToleration(toleration, i)...)
	}
	return faults
}

func faultsOfToleration(toleration map[string]any, i int) (faults []schemaFault) {
	path, what := fieldpath.Index(tolerationsField, i)+".", fmt.Sprintf("Toleration %d", i+1)
	add := func(check, field, problem, fix string, value any) {
		edits := []rules.Edit{{Field: path + field, Value: value}}
		if value == "Exists" && toleration["value"] != nil {
			edits = append(edits, rules.Edit{Field: path + "value"})
		}
		faults = append(faults, schemaFault{
			scope: tolerationsField, check: check, unreadable: toleration[field] == nil,
			Decision: deny(path+field, what+" "+problem+".", fix, edits...),
		})
	}
	operator, effect := toleration["operator"], toleration["effect"]
	if toleration["key"] == nil && operator != "Exists" {
		add("key", "operator", "has no key, which needs the operator Exists", "Give it a key, or write operator: Exists, without a value, to tolerate every taint.", "Exists")
	}
	if toleration["tolerationSeconds"] != nil && effect != "NoExecute" {
		add("seconds", "effect", "has tolerationSeconds, which needs the effect NoExecute", "Write effect: NoExecute, or remove tolerationSeconds.", "NoExecute")
	}
	if text, present := operator.(string); present && text != "Equal" && text != "Exists" {
		meant, fix := "Equal", "Write operator: Equal."
		if strings.EqualFold(text, "Exists") || toleration["key"] == nil {
			meant, fix = "Exists", "Write operator: Exists, without a value."
		}
		add("operator", "operator", fmt.Sprintf("has the operator %.40q, but a flavor allows only Equal and Exists", text), fix, meant)
	}
	if operator == "Exists" && toleration["value"] != nil {
		add("value", "value", "has a value beside the operator Exists, which a flavor refuses even if it is empty", "Remove the value.", nil)
	}
	if text, present := effect.(string); present && !slices.Contains(effects, text) && toleration["tolerationSeconds"] != nil {
		add("effect", "effect", fmt.Sprintf("has the effect %.40q, which a flavor does not know", text), "Write effect: NoExecute, which tolerationSeconds needs.", "NoExecute")
	} else if effect == "" {
		add("effect", "effect", "has an empty effect, which a pod may have but a flavor may not", "Leave the effect out to tolerate all effects.", nil)
	} else if present && !slices.Contains(effects, text) {
		faults = append(faults, schemaFault{scope: tolerationsField, check: "effect", Decision: badEffect(path+"effect", what, effect)})
	}
	return faults
}
