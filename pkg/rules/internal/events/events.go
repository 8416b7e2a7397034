// Package events passes on what the cluster itself says about an object.
package events

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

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
	Unhealthy        = "Unhealthy"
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
		switch reason := fieldpath.String(event, "reason"); {
		case reason == Unhealthy:
			return map[string]any{"message": probeVerdict(fieldpath.String(event, "message"))}
		case slices.Contains(shown, reason):
			return map[string]any{"message": event["message"]}
		}
		return nil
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

var rpcError = regexp.MustCompile(`rpc error: code = \w+ desc = `)

// Brief is Excerpt for a first line, which leaves the rest of a long message to the summary.
func Brief(message string) string {
	const most = 90
	if wrapped := rpcError.FindAllStringIndex(message, -1); wrapped != nil {
		message = message[wrapped[len(wrapped)-1][1]:]
	}
	if utf8.RuneCountInString(message) <= most+len("…") {
		return message
	}
	// The end of a wrapped error is its cause.
	runes := []rune(message)
	end := string(runes[len(runes)-most:])
	_, words, _ := strings.Cut(end, " ")
	return "…" + strings.TrimLeft(cmp.Or(words, end), ":,; ")
}

var (
	probeKind    = regexp.MustCompile(`^(Liveness|Readiness|Startup) probe (failed|errored)`)
	probeFailure = regexp.MustCompile(`connection refused|connection reset|context deadline exceeded|i/o timeout|timed out|no route to host|statuscode: \d{3}`)
)

// probeVerdict keeps only the kubelet's own words of a probe's message, whose rest is the application's.
func probeVerdict(message string) string {
	return strings.Trim(probeKind.FindString(message)+": "+probeFailure.FindString(message), ": ")
}

// Probe returns how a pod's probe failed last, such as "Liveness probe failed: connection refused", or "".
func Probe(view *cluster.View, pod *unstructured.Unstructured) string {
	return probeVerdict(Latest(view, pod, Unhealthy).Message)
}
