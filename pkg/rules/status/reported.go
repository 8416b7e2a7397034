package status

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

var reported = rules.Rule{
	ID: "placement/reported", Stage: rules.Place, Run: passOn,
	Reads: []rules.Read{events.Read, {Owners: true, Fields: workloads.ConditionFields}},
	Doc: "Passes on what the controller of a custom kind says of a stored object: its failing conditions, and its latest Warning event. " +
		"Of a modelled kind, that is done only where the rules find no cause themselves.",
}

func passOn(pass *rules.Pass) []rules.Decision {
	kind := pass.KindOf(pass.Object)
	if !storedWorkload(pass) || scheme.Scheme.IsGroupRegistered(pass.Kind.Group) || demand.Ending(pass) != nil || kind.SuspendedBy(pass.Object) != "" {
		return nil
	}
	lacksPods := int64(len(demand.OwnPods(pass).Pods)) < demand.Expected(pass)
	if !kind.Unmodelled && (pass.Result.Obstacle() != nil || (!lacksPods && !kind.Indirect())) {
		return nil
	}
	says := failingConditions(pass.Object)
	ready := workloads.TrueCondition(pass.Object, "Ready") != nil
	if failure := fieldpath.String(pass.Object.Object, kind.Failure); kind.Failure != "" && failure != "" && !ready {
		says = slices.Insert(says, 0, "the failure "+failure)
	}
	if lacksPods || says != nil || (kind.Unmodelled && !ready) {
		if warning := events.LatestWarning(pass.Cluster, pass.Object); warning.Reason != "" {
			says = append(says, strings.TrimSuffix("the event "+warning.Reason+": "+warning.Message, ": "))
		}
	}
	if says == nil {
		return nil
	}
	decision := rules.Decision{
		Outcome: rules.Warn, Cause: rules.Reported, Headline: "reports " + opening(says[0]), Summary: "It reports " + says[0] + ".",
		Fix: "Go by that message, or by the log of its controller.",
	}
	for _, more := range says[1:min(len(says), mostMessages)] {
		decision.Because = append(decision.Because, rules.Fact(cluster.RefOf(pass.Object), "also has "+more))
	}
	// What it says probably follows from that.
	if pass.Result.Obstacle() != nil {
		decision.Outcome, decision.Headline, decision.Fix = rules.Note, "", ""
	}
	return []rules.Decision{decision}
}

const mostMessages = 3

// opening keeps what a message is about, where it is too long for a first line.
func opening(said string) string {
	about, message, found := strings.Cut(said, ": ")
	if !found {
		return said
	}
	return about + ": " + events.Brief(message)
}

var (
	// goodEndings end the types of conditions that should be true, and badEndings those that should not.
	goodEndings = []string{"Ready", "Available", "Healthy", "Synced", "Reconciled", "Combined", "Succeeded", "Released", "Deployed"}
	badEndings  = []string{"Failed", "Failure", "Error", "Degraded", "Stalled", "Unhealthy", "NotReady", "Unavailable"}
)

// failingConditions has those with a message first, and each message once.
func failingConditions(object *unstructured.Unstructured) []string {
	var explained, bare, messages []string
	for _, condition := range fieldpath.List(object.Object, "status.conditions") {
		name, status := fieldpath.String(condition, "type"), fieldpath.String(condition, "status")
		ends := func(ending string) bool { return strings.HasSuffix(name, ending) }
		bad := slices.ContainsFunc(badEndings, ends)
		if fails := (bad && status == "True") || (!bad && status == "False" && slices.ContainsFunc(goodEndings, ends)); !fails {
			continue
		}
		text := name + "=" + status
		if reason := fieldpath.String(condition, "reason"); reason != "" && reason != name {
			text += fmt.Sprintf(" (%s)", reason)
		}
		switch message := events.Excerpt(fieldpath.String(condition, "message")); {
		case message == "":
			bare = append(bare, text)
		case !slices.Contains(messages, message):
			explained, messages = append(explained, text+": "+message), append(messages, message)
		}
	}
	return append(explained, bare...)
}
