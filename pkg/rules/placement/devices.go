package placement

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/suggest"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

// nearestShortage returns the shortage of the node that comes nearest to meeting the requests.
func nearestShortage(wanted *scheduler.Devices, nodes []*scheduler.Node) (nearest scheduler.Shortage) {
	nearness := func(s scheduler.Shortage) []int64 {
		stage := int64(slices.Index(wanted.Requests, s.Request))
		if s.Together {
			stage = int64(len(wanted.Requests))
		}
		return []int64{stage, s.Usable, s.Selected, s.OfClass}
	}
	for i, node := range nodes {
		shortage := wanted.Shortage(node)
		if i == 0 || slices.Compare(nearness(shortage), nearness(nearest)) > 0 {
			nearest = shortage
		}
	}
	return nearest
}

// wordShortage names the request that none of some nodes can meet, and why. It is empty if the devices are only held.
func wordShortage(wanted *scheduler.Devices, nodes []*scheduler.Node) string {
	if len(nodes) == 0 || slices.ContainsFunc(nodes, wanted.CouldMeet) {
		return ""
	}
	short := nearestShortage(wanted, nodes)
	choice := short.Request.Choices[0]
	request := fmt.Sprintf("request %s of %s", short.Request.Name, words.Short(short.Request.Claim))
	if short.Request.Resource != "" {
		request = "its request for " + string(short.Request.Resource)
	}
	switch {
	case short.Invalid != "":
		return fmt.Sprintf("ResourceSlice %s is invalid: its pool lacks the counter set %s, which a device consumes", short.Invalid, short.Undefined)
	case short.Together && short.Overlap:
		return "no node has devices for all of " + words.Short(short.Request.Claim) + " at once: they overlap on the same hardware"
	case short.Together:
		return "no node has devices that meet all the requests and constraints of " + words.Short(short.Request.Claim) + " at once"
	case len(short.Request.Choices) > 1:
		return "no node has devices for any choice of " + request
	case short.OfClass == 0:
		return fmt.Sprintf("no ResourceSlice lists a device of class %s, which %s needs", choice.Class, request)
	case short.Selected == 0:
		return fmt.Sprintf("no %s passes the selector of %s", words.Device(choice.Class, 1), request)
	case isTainted(short):
		return fmt.Sprintf("%s does not tolerate the device taint %s", request, wordTaint(short.Taint))
	}
	return fmt.Sprintf("no node is that large: %s needs %d %s, and the largest has %d", request, choice.Count, words.Device(choice.Class, choice.Count), short.Usable)
}

// isTainted reports whether a node would have enough devices but for their taints.
func isTainted(short scheduler.Shortage) bool {
	return short.Usable < short.Selected && short.Selected >= short.Request.Choices[0].Count
}

func wordTaint(taint scheduler.DeviceTaint) string {
	text := taint.Key + ":" + string(taint.Effect)
	if taint.Rule != "" {
		text += ", from DeviceTaintRule " + taint.Rule
	}
	return text
}

// wordOffered says what the devices have where a selector looks.
func wordOffered(offered map[string]sets.Set[string]) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(offered)) {
		parts = append(parts, name+" "+events.Excerpt(phrase.Few(sets.List(offered[name]))))
	}
	if len(parts) == 0 {
		return "kubectl get resourceslices -o yaml shows what the devices have"
	}
	return "the devices have " + strings.Join(parts, "; ")
}

// deviceDetail says why the nodes that pass the rest of a conflict lack the devices.
func (s *subject) deviceDetail(at *impasse) string {
	wanted := scheduler.First[*scheduler.Devices](at.conflict)
	if wanted == nil {
		return ""
	}
	shortage := wordShortage(wanted, nodesFailingOnly(at, wanted))
	if shortage == "" {
		return ""
	}
	return "Among the nodes that meet the rest, " + shortage + "."
}

func nodesFailingOnly(at *impasse, wanted scheduler.Constraint) []*scheduler.Node {
	return scheduler.NodesOf(at.Where(func(r *scheduler.Rejection) bool {
		return !slices.ContainsFunc(at.conflict, func(other scheduler.Constraint) bool { return other != wanted && r.Fails(other) })
	}))
}

// deviceFix is empty unless devices are what no node has.
func (s *subject) deviceFix(at *impasse) string {
	wanted := scheduler.First[*scheduler.Devices](at.conflict)
	if wanted == nil || len(at.busy) > 0 {
		return ""
	}
	nodes := nodesFailingOnly(at, wanted)
	if len(nodes) == 0 {
		return ""
	}
	short := nearestShortage(wanted, nodes)
	choice, claim := short.Request.Choices[0], words.Short(short.Request.Source())
	if short.Request.Resource != "" {
		claim = s.source().name
	}
	fix := fmt.Sprintf("Ask for at most %d in %s, or have an administrator add a node with more.", short.Usable, claim)
	switch {
	case short.Invalid != "":
		return "Have an administrator check the driver that publishes ResourceSlice " + short.Invalid + "."
	case short.OfClass == 0 && short.Request.Resource != "":
		return fmt.Sprintf("Have an administrator check that the driver of class %s runs on nodes that the pod can use.", choice.Class)
	case short.Together:
		fix = "Ask for fewer devices in " + claim + ", or loosen its constraints."
	case short.OfClass == 0:
		fix = fmt.Sprintf("Have an administrator check that the driver of class %s runs on nodes that the pod can use, or name another class in %s.", choice.Class, claim)
	case short.Selected == 0:
		fix = fmt.Sprintf("Correct the selector %s in %s; %s.", events.Excerpt(strings.Join(choice.Selectors, " && ")), claim, wordOffered(wanted.Offered(choice, nodes)))
	case isTainted(short) && short.Taint.Rule != "":
		return "Ask an administrator why those devices are tainted. Deleting DeviceTaintRule " + short.Taint.Rule + " frees them."
	case isTainted(short):
		return "Have an administrator mend the devices that their driver has tainted with " + short.Taint.Key + "."
	}
	if short.Request.Template.Name != "" {
		fix += " A template cannot be changed in place: create it anew, and then the pod."
	}
	return fix
}

// heldDevices says who holds the devices that a node would need.
func heldDevices(wanted *scheduler.Devices, node *scheduler.Node) (fact string, holders []string) {
	short := wanted.Shortage(node)
	for _, holding := range short.Holdings {
		holder := "claim " + holding.Claim.Namespace + "/" + holding.Claim.Name
		if holding.Pod.Name != "" {
			holder = holding.Pod.Namespace + "/" + holding.Pod.Name
		}
		if !slices.Contains(holders, holder) {
			holders = append(holders, holder)
		}
	}
	devices := words.Device(short.Request.Choices[0].Class, short.Usable)
	if short.Overlap && short.Together {
		return fmt.Sprintf("has %d such %s, cut from hardware that is in use by %s", short.Usable, devices, phrase.Few(holders)), holders
	}
	return fmt.Sprintf("has %d of %d %s free; in use by %s", short.Free, short.Usable, devices, phrase.Few(holders)), holders
}

// faultDetail quotes the library, where it has said something.
func faultDetail(fault *scheduler.Unusable) string {
	if fault.Problem != scheduler.BadSelector && fault.Problem != scheduler.AllocationError {
		return ""
	}
	// The compiler goes on to draw the expression, which takes lines.
	message, _, _ := strings.Cut(fault.Message, "\n")
	return "The allocator says: " + events.Excerpt(message) + "."
}

// faultFix is the fix for a constraint that no node can pass, or empty if a change to the pod's own fields is.
func (s *subject) faultFix(fault *scheduler.Unusable) string {
	object, author := words.Short(fault.Object), s.source().name
	switch {
	case fault.Problem == scheduler.EmptyTerms:
		return ""
	case fault.Problem == scheduler.RelatedMissing && fault.Related.Kind != kinds.Volume:
		return s.missingClassFix(fault)
	case fault.Object.Kind == kinds.VolumeClaim && fault.Problem == scheduler.Missing:
		return fmt.Sprintf("Create claim %s, or name another in %s.", fault.Object.Name, author)
	case fault.Object.Kind == kinds.VolumeClaim:
		return fmt.Sprintf("Mend claim %s, or name another in %s. kubectl describe pvc says why it does not bind.", fault.Object.Name, author)
	case fault.Problem == scheduler.Missing:
		return fmt.Sprintf("Create %s, or correct resourceClaims in %s.", fault.Object, author)
	case fault.Problem == scheduler.BadSelector:
		return "Correct the expression in " + object + "."
	case fault.Problem == scheduler.AllocationError:
		return "Mend what the message names in " + object + ". A selector has to guard an attribute that some devices lack with has()."
	}
	return "Have an administrator check the driver that publishes " + object + "."
}

func (s *subject) missingClassFix(fault *scheduler.Unusable) string {
	var names []string
	for _, class := range cluster.Optional(s.Cluster, func() []*unstructured.Unstructured { return s.Cluster.All(cluster.Query{Kind: fault.Related.Kind}) }) {
		names = append(names, class.GetName())
	}
	object := words.Short(fault.Object)
	if meant, near := suggest.Close(fault.Related.Name, names); near {
		return fmt.Sprintf("Name the class %s in %s.", meant, object)
	}
	if fault.Related.Name == "gpu.nvidia.com" || fault.Related.Name == "mig.nvidia.com" {
		return "Have an administrator install NVIDIA's DRA driver with its GPU resources on (resources.gpus.enabled in its chart), or ask for nvidia.com/gpu in place of the claim."
	}
	return fmt.Sprintf("Name a class that exists in %s, or have an administrator install the driver that brings this one.", object)
}

func (s *subject) deviceDoubts(found *scheduler.Evaluation) []rules.Decision {
	wanted := scheduler.First[*scheduler.Devices](found.Constraints)
	if wanted == nil || len(found.Fitting) == 0 {
		return nil
	}
	doubt := wanted.DoubtAmong(found.Fitting)
	if doubt == nil {
		return nil
	}
	claim := words.Short(doubt.Claim)
	cause := fmt.Sprintf("a selector of %s fails on some devices of %s, and stops the pod on every node if the scheduler tries one of those first", claim, doubt.Node)
	fix := "Guard the attributes that the selector reads with has()."
	if doubt.TimedOut {
		cause = fmt.Sprintf("the search for the devices of %s on %s ran out of time", claim, doubt.Node)
		fix = "Give the claim fewer requests, or selectors that leave fewer choices."
	}
	return []rules.Decision{{
		Rule: devicesRule, Outcome: rules.Unknown, Field: wanted.Field(), Fix: fix,
		Headline: "may not get its devices: " + cause, Summary: phrase.Capital(cause) + ".",
	}}
}
