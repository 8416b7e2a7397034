package scaling

import (
	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/operator"
)

const containersField = "spec.template.spec.containers"

// FlagsField stands for the autoscaler's modelled flags, where a snapshot says what it holds.
const FlagsField = containersField + "[*].args[" + autoscaler.CoresFlag + "]"

// ProgramRead declares the read of how the cluster autoscaler is run.
var ProgramRead = rules.Read{Kind: kinds.Deployment, Everywhere: true, Extract: settingsAlone, Extracted: []string{FlagsField}}

// Reads declares all that this package and the model's Status read.
var Reads = []rules.Read{
	ProgramRead, events.Read,
	{Kind: kinds.ConfigMap, Name: autoscaler.StatusName, Everywhere: true, Extract: statusAlone, Extracted: []string{autoscaler.StatusField}},
	{Kind: kinds.Node, Fields: []string{"spec.taints", "status.conditions[*].type", "status.conditions[*].status", "status.conditions[*].lastHeartbeatTime"}},
	{Kind: kinds.Pod, Everywhere: true, Fields: []string{
		"spec.priority", "spec.schedulingGates", "status.nominatedNodeName", "status.conditions[*].type", "status.conditions[*].status", "status.conditions[*].reason",
	}},
}

// settingsAlone keeps the modelled flags and variables, and no others, in a snapshot.
func settingsAlone(deployment map[string]any) map[string]any {
	kept := map[string]any{}
	for i, container := range fieldpath.List(deployment, containersField) {
		settings, runs := autoscaler.SettingsOf(container)
		if !runs {
			continue
		}
		var arguments []any
		for _, flag := range settings.Flags {
			arguments = append(arguments, flag)
		}
		at := fieldpath.Index(containersField, i)
		kept[at+".image"], kept["spec.replicas"] = fieldpath.Get(container, "image"), fieldpath.Get(deployment, "spec.replicas")
		if arguments != nil {
			kept[at+".args"] = arguments
		}
		for j, variable := range fieldpath.List(container, "env") {
			if name := fieldpath.String(variable, "name"); name == autoscaler.GroupVariable || name == autoscaler.ArchVariable {
				entry := fieldpath.Index(at+".env", j)
				kept[entry+".name"], kept[entry+".value"] = name, fieldpath.Get(variable, "value")
			}
		}
	}
	return kept
}

func statusAlone(configMap map[string]any) map[string]any {
	status := autoscaler.ParseStatus(fieldpath.String(configMap, autoscaler.StatusField))
	for i := range status.Groups {
		backoff := &status.Groups[i].ScaleUp.Backoff
		backoff.Message = redact.Passwords(backoff.Message)
	}
	// A struct of strings and numbers always encodes.
	encoded, _ := yaml.Marshal(status)
	return map[string]any{autoscaler.StatusField: string(encoded)}
}

// Program is a cluster autoscaler's Deployment.
type Program struct {
	autoscaler.Settings
	Ref cluster.Ref
	// Stopped says that it is scaled to zero.
	Stopped bool
}

// FindProgram returns the first autoscaler of a view that matches, or nil. One that runs comes before one that is stopped.
func FindProgram(view *cluster.View, matches func(autoscaler.Settings) bool) (found *Program) {
	operator.Find(view, func(container operator.Container) bool {
		settings, runs := autoscaler.SettingsOf(container.Fields)
		if runs && matches(settings) {
			found = &Program{settings, cluster.RefOf(container.Deployment), fieldpath.IntOr(container.Deployment.Object, "spec.replicas", 1) == 0}
		}
		return found != nil && !found.Stopped
	})
	return found
}

// Event returns the latest of an autoscaler's events on the first of the pods, if that is stored.
func (p *Pods) Event(from events.Source, reasons ...string) events.Event {
	if !p.Stored() {
		return events.Event{}
	}
	return cluster.Optional(p.Cluster, func() events.Event { return events.LatestFrom(p.Cluster, p.First().Object, from, reasons...) })
}

// UnreadyFix is the fix for an autoscaler that has stopped for the whole cluster.
const UnreadyFix = "Have an administrator mend or remove the nodes that are not Ready; kubectl gpupolicy explain nodes lists them."

// Stale says that an autoscaler's status is old.
func Stale(status *autoscaler.Status) (cause, fix string) {
	return "the autoscaler has not written its status since " + status.Time, "Have an administrator check that it runs."
}

// Quote passes an event on, as a sentence.
func Quote(who string, event events.Event) string {
	if event.Message == "" {
		return who + " has left the event " + event.Reason + "."
	}
	return who + " says: " + event.Message + "."
}

// Backoff words why the autoscaler has given up on a group for now, as a clause that follows the group's name.
func Backoff(status *autoscaler.GroupStatus) string {
	const clause = "backs off after a failed scale-up"
	switch said := status.ScaleUp.Backoff; {
	case said.Message != "":
		return clause + ": " + events.Brief(events.Excerpt(redact.Passwords(said.Message)))
	case said.Code != "":
		return clause + ": " + events.Brief(events.Excerpt(said.Code))
	}
	return clause
}
