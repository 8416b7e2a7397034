package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/decode"
)

// anyType matches a fault of every type.
const anyType field.ErrorType = ""

// slips are the common mistakes, by the end of the field's outline and the error's type. They only word what
// the server has found. One that does not recognise its fault returns nil.
var slips = []struct {
	ending string
	of     field.ErrorType
	word   func(fault) []rules.Decision
}{
	{"metadata.name", field.ErrorTypeInvalid, badObjectName},
	{"metadata.labels", field.ErrorTypeInvalid, badLabel},
	{"nodeSelector", field.ErrorTypeInvalid, badLabel},
	{"matchLabels", field.ErrorTypeInvalid, badLabel},
	{"metadata.annotations", field.ErrorTypeInvalid, badLabel},
	{"template.metadata.labels", field.ErrorTypeInvalid, selectorMissesTemplate},
	{"spec.selector", anyType, badSelector},
	{"spec.restartPolicy", anyType, badRestartPolicy},
	{"spec.containers", field.ErrorTypeRequired, says("The pod has no container.", "Add one, or check the indentation of containers.")},
	{"ontainers[].image", field.ErrorTypeRequired, ofContainer("has no image.", "Set its image. If a tool fills it in, check that tool's output.")},
	{"ontainers[].image", field.ErrorTypeInvalid, spacedImage},
	{"volumeMounts[].name", field.ErrorTypeNotFound, mountWithoutVolume},
	{"volumeMounts[].mountPath", field.ErrorTypeRequired, ofContainer("has a mount without a mountPath.", "Say where in the container the volume goes.")},
	{"volumeMounts[].mountPath", field.ErrorTypeInvalid, ofContainer("mounts two things at one path.", "Give each mount a mountPath of its own.")},
	{".subPath", field.ErrorTypeInvalid, ofContainer("has a subPath that leaves its volume.", `Write it without a leading "/" and without "..".`)},
	{"ports[].name", field.ErrorTypeInvalid, badPortName},
	{"ports[].containerPort", anyType, ofContainer("has a port whose containerPort is not from 1 to 65535.", "Set it to the port on which the program listens.")},
	{"ports[].hostPort", field.ErrorTypeInvalid, hostNetworkPort},
	{"env[].valueFrom", field.ErrorTypeInvalid, valueAndSource},
	{"ontainers[].name", field.ErrorTypeInvalid, badLabelName("container")},
	{"volumes[].name", field.ErrorTypeInvalid, badLabelName("volume")},
	{"[].name", field.ErrorTypeDuplicate, repeatedName},
	{"Probe", field.ErrorTypeRequired, ofContainer("has a probe that does not say what to try.", "Give it one of httpGet, tcpSocket, grpc or exec, or check their indentation.")},
	{"tolerations[].operator", field.ErrorTypeInvalid, badToleration},
	{"tolerations[].effect", field.ErrorTypeInvalid, says("A toleration has tolerationSeconds without the effect NoExecute.", "Remove tolerationSeconds, or set effect: NoExecute.")},
	{"nodeSelectorTerms", field.ErrorTypeRequired, noTerm},
	{"matchExpressions[].values", anyType, badValues},
	{"matchExpressions[].operator", field.ErrorTypeInvalid, badOperator},
	{"spec.schedule", field.ErrorTypeInvalid, badSchedule},
	{"spec.completions", field.ErrorTypeRequired, says("An indexed Job needs completions.", "Set completions to the number of indexes, which is often its parallelism.")},
	{"template.spec.activeDeadlineSeconds", field.ErrorTypeForbidden, says("Only a Job's pods or a bare Pod can have activeDeadlineSeconds.", "Remove it, or run the work as a Job.")},
	{"strategy.rollingUpdate", field.ErrorTypeForbidden, recreateWithRollingUpdate},
}

func (f fault) slip() []rules.Decision {
	path := outline(f.Field)
	for _, slip := range slips {
		if !strings.HasSuffix(path, slip.ending) || (slip.of != anyType && slip.of != f.Type) {
			continue
		}
		decisions := slip.word(f)
		if decisions != nil {
			return decisions
		}
	}
	return nil
}

func one(summary, fix string, edits ...rules.Edit) []rules.Decision {
	decision := rules.Decision{Summary: summary, Fix: fix, Edits: edits}
	if len(edits) > 0 {
		decision.Field = edits[0].Field
	}
	return []rules.Decision{decision}
}

func says(summary, fix string) func(fault) []rules.Decision {
	return func(fault) []rules.Decision { return one(summary, fix) }
}

func ofContainer(predicate, fix string) func(fault) []rules.Decision {
	return func(f fault) []rules.Decision { return one(f.container()+" "+predicate, fix) }
}

func badObjectName(f fault) []rules.Decision {
	if f.Field != nameField {
		return nil
	}
	if len(utilvalidation.IsDNS1123Subdomain(f.Value)) > 0 {
		return []rules.Decision{decode.NotSubdomain(nameField, "The name", f.Value)}
	}
	return one(fmt.Sprintf("The name of a %s %s.", f.pass.Kind.Kind, f.detail()), "Choose a shorter or plainer name.")
}

const labelValueForm = `at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`

// badLabel finds the entry, which the server names only by its faulty key or value.
func badLabel(f fault) []rules.Decision {
	entries := fieldpath.Strings(f.pass.Object.Object, f.Field)
	_, isKey := entries[f.Value]
	if isKey && len(utilvalidation.IsQualifiedName(f.Value)) > 0 {
		return []rules.Decision{{
			Field: fieldpath.Key(f.Field, f.Value), Summary: fmt.Sprintf("The key %.80q is not valid.", f.Value),
			Fix: `Use an optional DNS prefix with one "/", then ` + labelValueForm + ".",
		}}
	}
	if len(utilvalidation.IsValidLabelValue(f.Value)) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if entries[key] != f.Value {
			continue
		}
		summary := fmt.Sprintf("The label %s cannot have the value %.80q.", key, f.Value)
		meant := plainly(f.Value, "_.")
		if len(utilvalidation.IsValidLabelValue(meant)) > 0 {
			return []rules.Decision{{Field: fieldpath.Key(f.Field, key), Summary: summary, Fix: "Use " + labelValueForm + ". An annotation can hold any text."}}
		}
		return one(summary, fmt.Sprintf("Write it as %s, or move it to an annotation.", meant), rules.Edit{Field: fieldpath.Key(f.Field, key), Value: meant})
	}
	// The server or a controller made this label of the object's name.
	return []rules.Decision{{
		Rule: nameRule, Field: nameField, Summary: fmt.Sprintf("The name is too long: its pods get the label value %.80q, and the limit is 63 characters.", f.Value),
		Fix: fmt.Sprintf("Shorten the name by %s.", phrase.Count(max(len(f.Value)-utilvalidation.LabelValueMaxLength, 1), "character")),
	}}
}

// plainly puts a hyphen for each character that is no letter or digit, and not among those allowed.
func plainly(text, allowed string) string {
	return strings.Trim(strings.Map(func(r rune) rune {
		if ('a' <= r && r <= 'z') || ('A' <= r && r <= 'Z') || ('0' <= r && r <= '9') || strings.ContainsRune(allowed, r) {
			return r
		}
		return '-'
	}, text), "-_.")
}

func selectorMissesTemplate(f fault) []rules.Decision {
	object := f.pass.Object.Object
	selector := strings.TrimSuffix(f.Field, "template.metadata.labels") + "selector"
	if fieldpath.Get(object, selector) == nil && f.pass.Kind != kinds.Job {
		return badSelector(f)
	}
	wanted, own := fieldpath.Strings(object, selector+".matchLabels"), fieldpath.Strings(object, f.Field)
	var edits []rules.Edit
	maps.DeleteFunc(wanted, func(key, value string) bool { return own[key] == value })
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		edits = append(edits, rules.Edit{Field: fieldpath.Key(f.Field, key), Value: wanted[key]})
	}
	if edits == nil {
		return one("The selector does not match the labels of the pod template.", "Make the two agree.")
	}
	return one(fmt.Sprintf("The selector asks for %s, which the pod template's labels lack.", labels.Set(wanted)),
		"Give the template those labels, or change the selector to match it.", edits...)
}

func badSelector(f fault) []rules.Decision {
	const path = "spec.selector"
	if f.pass.Kind == kinds.Job {
		return one("The Job has a selector of its own, but the server makes one for each Job.",
			"Remove the selector and the template's controller-uid labels, or set manualSelector: true.")
	}
	if fieldpath.Get(f.pass.Object.Object, path+".matchExpressions") != nil || len(fieldpath.Map(f.pass.Object.Object, path+".matchLabels")) > 0 {
		return nil
	}
	summary := fmt.Sprintf("The %s has no selector.", f.pass.Kind.Kind)
	own := fieldpath.Map(f.pass.Object.Object, "spec.template.metadata.labels")
	if len(own) == 0 || f.pass.Kind == kinds.ReplicationController {
		return []rules.Decision{{Field: path, Summary: summary, Fix: "Give the pod template a label, and name it in spec.selector."}}
	}
	return one(summary, "Set spec.selector.matchLabels to the pod template's labels.", rules.Edit{Field: path, Value: map[string]any{"matchLabels": own}})
}

func badRestartPolicy(f fault) []rules.Decision {
	written := f.text(f.Field)
	switch kind := f.pass.Kind; {
	case kind == kinds.Pod || f.Type == field.ErrorTypeInvalid || !slices.Contains([]string{"", "Always", "OnFailure", "Never"}, written):
		return nil
	case kind != kinds.Job && kind != kinds.CronJob:
		return one(fmt.Sprintf("The pods of a %s always restart, so restartPolicy cannot be %s.", kind.Kind, written),
			"Remove restartPolicy, or use a Job for work that ends.", rules.Edit{Field: f.Field})
	case written == "":
		return one("A Job's pod template needs a restartPolicy.", "Set restartPolicy: Never, or OnFailure to retry in the same pod.", rules.Edit{Field: f.Field, Value: "Never"})
	}
	return one(fmt.Sprintf("A Job's pods cannot have restartPolicy: %s.", written), "Set it to Never.", rules.Edit{Field: f.Field, Value: "Never"})
}

func spacedImage(f fault) []rules.Decision {
	return one(f.container()+" has white space around its image.", "Remove it. A YAML block with | or > ends in a line break.",
		rules.Edit{Field: f.Field, Value: strings.TrimSpace(f.Value)})
}

func mountWithoutVolume(f fault) []rules.Decision {
	volumes := f.names(f.podSpec() + ".volumes")
	// The server does not count a volume that has a fault of its own, and a mount without a name has its own error.
	if f.Value == "" || slices.Contains(volumes, f.Value) {
		return []rules.Decision{}
	}
	summary := fmt.Sprintf("%s mounts the volume %s, which the pod does not have.", f.container(), f.Value)
	meant, near := nearName(f.Value, volumes)
	if near {
		return one(summary, fmt.Sprintf("Write %s, which is among its volumes.", meant), rules.Edit{Field: f.Field, Value: meant})
	}
	return one(summary, fmt.Sprintf("Add a volume named %s, or remove the mount.", f.Value))
}

// nearName is bolder than suggest.Close, since names that people choose also differ by a prefix or a suffix.
func nearName(name string, known []string) (string, bool) {
	nearest, distance := suggest.Nearest(name, known)
	contained := strings.Contains(name, nearest) || strings.Contains(nearest, name)
	longer := max(len(name), len(nearest))
	return nearest, nearest != "" && (distance <= longer/3 || (contained && distance <= longer/2))
}

func badLabelName(what string) func(fault) []rules.Decision {
	return func(f fault) []rules.Decision {
		summary := fmt.Sprintf("The %s name %.80q is not a DNS label.", what, f.Value)
		meant := strings.ToLower(plainly(f.Value, ""))
		if len(utilvalidation.IsDNS1123Label(meant)) > 0 {
			return one(summary, `Use at most 63 lower-case letters, digits and "-".`)
		}
		return one(summary, fmt.Sprintf("Write it as %s, wherever it stands.", meant), rules.Edit{Field: f.Field, Value: meant})
	}
}

func badPortName(f fault) []rules.Decision {
	return one(fmt.Sprintf("The port name %.80q is not valid.", f.Value), `Use at most 15 lower-case letters, digits and single "-", with at least one letter.`)
}

func hostNetworkPort(f fault) []rules.Decision {
	if !fieldpath.Bool(f.pass.Object.Object, f.podSpec()+".hostNetwork") {
		return nil
	}
	return one(f.container()+" has a hostPort other than its containerPort, though the pod uses the host's network.", "Remove the hostPort.", rules.Edit{Field: f.Field})
}

func repeatedName(f fault) []rules.Decision {
	list := outline(f.parent())
	list = strings.TrimSuffix(list[strings.LastIndex(list, ".")+1:], "[]")
	return one(fmt.Sprintf("The name %.80q is used twice in %s.", f.Value, list), "Rename one of the two, or remove it.")
}

func valueAndSource(f fault) []rules.Decision {
	if f.text(f.item()+".value") == "" {
		return nil
	}
	return []rules.Decision{{
		Summary: fmt.Sprintf("The variable %s has both value and valueFrom.", f.text(f.item()+".name")),
		Fix:     "Keep one. If the stored object has the other, set that to null in the file.", Edits: []rules.Edit{{Field: f.item() + ".value"}},
	}}
}

func badToleration(f fault) []rules.Decision {
	switch key := f.text(f.item() + ".key"); {
	case f.text(f.Field) == "Exists":
		return one(fmt.Sprintf("The toleration of %q has a value beside the operator Exists.", key), "Remove the value, or use the operator Equal.",
			rules.Edit{Field: f.item() + ".value"})
	case key == "":
		return one("A toleration without a key needs the operator Exists.", "Name the taint's key. With Exists and no key, the pod tolerates every taint.")
	}
	return []rules.Decision{{
		Field: f.item() + ".value", Summary: fmt.Sprintf("A toleration cannot have the value %.80q.", f.text(f.item()+".value")),
		Fix: "Use the taint's own value, which has " + labelValueForm + ".",
	}}
}

func noTerm(f fault) []rules.Decision {
	return []rules.Decision{{
		Summary: "The required node affinity has no term.", Fix: "Add a term, or remove the required node affinity.", Edits: []rules.Edit{{Field: f.parent()}},
	}}
}

func (f fault) ofExpression(predicate, fix string) []rules.Decision {
	return []rules.Decision{{Field: f.item(), Summary: fmt.Sprintf("The expression on %s %s.", f.text(f.item()+".key"), predicate), Fix: fix}}
}

func badValues(f fault) []rules.Decision {
	switch operator := f.text(f.item() + ".operator"); operator {
	case "In", "NotIn":
		return f.ofExpression("has no values", "List at least one value.")
	case "Gt", "Lt":
		return f.ofExpression("needs exactly one value for the operator "+operator, "Give one integer, in quotes.")
	default:
		return f.ofExpression("has values beside the operator "+operator, "Remove the values, or use In.")
	}
}

func badOperator(f fault) []rules.Decision {
	fix := "Use In, NotIn, Exists or DoesNotExist."
	if strings.Contains(f.Field, "nodeAffinity") {
		fix = "Use In, NotIn, Exists, DoesNotExist, Gt or Lt."
	}
	return f.ofExpression(fmt.Sprintf("has the unknown operator %.40q", f.Value), fix)
}

func badSchedule(f fault) []rules.Decision {
	return one(fmt.Sprintf("The schedule %.60q is not valid: %s.", f.Value, f.detail()),
		`Write five fields, for minute, hour, day, month and weekday, as in "0 2 * * *". A time zone goes into spec.timeZone.`)
}

func recreateWithRollingUpdate(f fault) []rules.Decision {
	return one("The strategy Recreate cannot have rollingUpdate.", "Remove it. If only the stored object has it, write rollingUpdate: null.", rules.Edit{Field: f.Field})
}
