// Package events passes on what the cluster itself says about an object.
package events

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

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
	FailedKill       = "FailedKillPod"
	Preempted        = "Preempted"
	Unhealthy        = "Unhealthy"
	Unschedulable    = "Unschedulable"

	ScaledUp      = "TriggeredScaleUp"
	NotScaledUp   = "NotTriggerScaleUp"
	FailedScaleUp = "FailedScaleUp"
	Nominated     = "Nominated"
	NoCapacity    = "InsufficientCapacityError"
)

// OfAutoscaler are the reasons of the cluster autoscaler's events on a pod.
var OfAutoscaler = []string{ScaledUp, NotScaledUp, FailedScaleUp}

// Source is who reports an event. Karpenter has a reason in common with the scheduler.
type Source int

// The sources.
const (
	NotKarpenter Source = iota
	Karpenter
)

func sourceOf(event map[string]any) Source {
	component := cmp.Or(fieldpath.String(event, "source.component"), fieldpath.String(event, "reportingComponent"))
	if component == "karpenter" || component == "eks-auto-mode/compute" {
		return Karpenter
	}
	return NotKarpenter
}

// OfKubelet are the reasons for which a pod that has a node does not start.
var OfKubelet = []string{"FailedMount", FailedAttach, "FailedMapVolume", "FailedCreatePodSandBox", "FailedPrepareDynamicResources", "NetworkNotReady"}

// OfClaim are the reasons for which a volume claim stays unbound.
var OfClaim = []string{"ProvisioningFailed", "FailedBinding", "VolumeMismatch"}

// shown are the reasons whose messages are kept. Others, such as a probe's, can quote an application.
var shown = slices.Concat([]string{FailedCreate, FailedScheduling, FailedClaim, FailedKill, Preempted, Nominated, NoCapacity}, OfKubelet, OfClaim, OfAutoscaler)

// Read declares what Latest needs.
var Read = rules.Read{
	Kind: kinds.Event,
	Fields: []string{
		"involvedObject.kind", "involvedObject.name", "involvedObject.uid", "involvedObject.apiVersion", "type", "reason", "lastTimestamp", "eventTime", "series.lastObservedTime",
		"source.component", "reportingComponent",
	},
	Extract: func(event map[string]any) map[string]any {
		about := schema.FromAPIVersionAndKind(fieldpath.String(event, "involvedObject.apiVersion"), fieldpath.String(event, "involvedObject.kind")).GroupKind()
		switch reason := fieldpath.String(event, "reason"); {
		case reason == Unhealthy:
			return map[string]any{"message": probeVerdict(fieldpath.String(event, "message"))}
		case about == kinds.Pod && pullVerdict(fieldpath.String(event, "message")) != "":
			return map[string]any{"message": pullVerdict(fieldpath.String(event, "message"))}
		case slices.Contains(shown, reason), ofController(event, about):
			return map[string]any{"message": event["message"]}
		}
		return nil
	},
}

// ofController reports whether an event is a custom kind's warning, or a scheduler's word on a PodGroup.
// Ray's warnings can quote a job's log, but for those about an invalid object.
func ofController(event map[string]any, kind schema.GroupKind) bool {
	switch {
	case kind == kinds.VolcanoGroup, kind == kinds.KAIGroup:
		return true
	case kind.Group == "ray.io":
		return strings.HasPrefix(fieldpath.String(event, "reason"), "Invalid")
	}
	return fieldpath.String(event, "type") == corev1.EventTypeWarning && !scheme.Scheme.IsGroupRegistered(kind.Group)
}

// Event is one event of an object. Its zero value stands for none.
type Event struct{ Reason, Message string }

// Latest returns the event of an object that was seen last, among those with some reasons.
func Latest(view *cluster.View, object *unstructured.Unstructured, reasons ...string) Event {
	return LatestFrom(view, object, NotKarpenter, reasons...)
}

// LatestFrom is Latest for the events of one source.
func LatestFrom(view *cluster.View, object *unstructured.Unstructured, from Source, reasons ...string) Event {
	query := queryFor(object)
	if query.Namespace == "" {
		query = OfClusterKind(object.GetKind())
	}
	return latestOf(view.All(query), object, func(event map[string]any) bool {
		return sourceOf(event) == from && slices.Contains(reasons, fieldpath.String(event, "reason"))
	})
}

// LatestWarning returns the last Warning event of an object of a custom kind.
func LatestWarning(view *cluster.View, object *unstructured.Unstructured) Event {
	return latestOf(view.All(queryFor(object)), object, func(event map[string]any) bool {
		return fieldpath.String(event, "type") == corev1.EventTypeWarning && ofController(event, cluster.RefOf(object).Kind)
	})
}

func queryFor(object *unstructured.Unstructured) cluster.Query {
	return cluster.Query{Kind: kinds.Event, Namespace: object.GetNamespace(), Fields: fields.OneTermEqualSelector("involvedObject.name", object.GetName()).String()}
}

func latestOf(all []*unstructured.Unstructured, object *unstructured.Unstructured, wanted func(event map[string]any) bool) (latest Event) {
	var latestTime time.Time
	for _, event := range all {
		get := func(field string) string { return fieldpath.String(event.Object, field) }
		uid := get("involvedObject.uid")
		same := get("involvedObject.kind") == object.GetKind() && get("involvedObject.name") == object.GetName() && (uid == "" || object.GetUID() == "" || uid == string(object.GetUID()))
		// An event without a time counts as the oldest.
		seen, _ := time.Parse(time.RFC3339, cmp.Or(get("series.lastObservedTime"), get("lastTimestamp"), get("eventTime")))
		if same && wanted(event.Object) && !seen.Before(latestTime) {
			latest, latestTime = Event{get("reason"), Excerpt(get("message"))}, seen
		}
	}
	return latest
}

// OfClusterKind selects the events of a kind that has no namespace. They are in the default one.
func OfClusterKind(kind string) cluster.Query {
	return cluster.Query{Kind: kinds.Event, Namespace: "default", Fields: fields.OneTermEqualSelector("involvedObject.kind", kind).String()}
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

// pullFault matches why a pull fails although the image and its secret may be right.
var pullFault = regexp.MustCompile(`no space left on device|toomanyrequests|429 Too Many Requests|pull QPS exceeded|no match for platform|` +
	`context canceled|context deadline exceeded|i/o timeout|TLS handshake timeout|connection refused|certificate signed by unknown authority`)

// pullVerdict keeps only that of a message, whose rest can hold a signed URL.
func pullVerdict(message string) string {
	if !strings.HasPrefix(message, failedPull) {
		return ""
	}
	return failedPull + ": " + pullFault.FindString(message)
}

const failedPull = "Failed to pull image"

// PullFault returns why a pull failed for another reason than the image or its secret, or "".
// During a back-off, older kubelets say that only in an event.
func PullFault(view *cluster.View, pod *unstructured.Unstructured, message string) string {
	if !strings.HasPrefix(message, "Back-off") || strings.Contains(message, "ErrImagePull") {
		return pullFault.FindString(message)
	}
	return pullFault.FindString(latestOf(view.All(queryFor(pod)), pod, func(event map[string]any) bool {
		return pullVerdict(fieldpath.String(event, "message")) != ""
	}).Message)
}
