// Package events passes on what the cluster itself says about an object.
package events

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Reasons by which rules ask for events.
const (
	FailedScheduling = "FailedScheduling"
	FailedClaim      = "FailedResourceClaimCreation"
	FailedCreate     = "FailedCreate"
	FailedAttach     = "FailedAttachVolume"
	Preempted        = "Preempted"
)

// OfKubelet are the reasons for which a pod that has a node does not start.
var OfKubelet = []string{"FailedMount", FailedAttach, "FailedMapVolume", "FailedCreatePodSandBox", "FailedPrepareDynamicResources", "NetworkNotReady"}

// shown are the reasons whose messages are kept. Others, such as a probe's, can quote an application.
var shown = slices.Concat([]string{FailedCreate, FailedScheduling, FailedClaim, Preempted}, OfKubelet)

// Read declares what Latest needs.
var Read = rules.Read{
	Kind: kinds.Event,
	Fields: []string{
		"involvedObject.kind", "involvedObject.name", "involvedObject.uid", "reason", "lastTimestamp", "eventTime", "series.lastObservedTime",
	},
	Extract: func(event map[string]any) map[string]any {
		if !slices.Contains(shown, fieldpath.String(event, "reason")) {
			return nil
		}
		return map[string]any{"message": event["message"]}
	},
}

// Event is one event of an object. Its zero value stands for none.
type Event struct{ Reason, Message string }

// Latest returns the event of an object that was seen last, among those with some reasons.
func Latest(view *cluster.View, object *unstructured.Unstructured, reasons ...string) (latest Event) {
	about := fields.OneTermEqualSelector("involvedObject.name", object.GetName()).String()
	var latestTime time.Time
	for _, event := range view.All(cluster.Query{Kind: kinds.Event, Namespace: object.GetNamespace(), Fields: about}) {
		get := func(field string) string { return fieldpath.String(event.Object, field) }
		uid := get("involvedObject.uid")
		same := get("involvedObject.kind") == object.GetKind() && (uid == "" || object.GetUID() == "" || uid == string(object.GetUID()))
		// An event without a time counts as the oldest.
		seen, _ := time.Parse(time.RFC3339, cmp.Or(get("series.lastObservedTime"), get("lastTimestamp"), get("eventTime")))
		if same && slices.Contains(reasons, get("reason")) && !seen.Before(latestTime) {
			latest, latestTime = Event{get("reason"), Excerpt(get("message"))}, seen
		}
	}
	return latest
}

// Excerpt makes a message of the cluster fit into a sentence.
func Excerpt(message string) string {
	const most = 400
	runes := []rune(strings.TrimRight(strings.Join(strings.Fields(message), " "), ".,"))
	if len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return string(runes)
}
