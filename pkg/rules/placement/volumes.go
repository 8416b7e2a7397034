package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
)

var oneNodeVolume = rules.Rule{
	ID: "placement/one-node-volume", Stage: rules.Place, Run: checkOneNodeVolumes,
	Doc: "A claim that is only ReadWriteOnce attaches to one node at a time, and the scheduler does not look at that. " +
		"Pods that share it and land on different nodes take their GPUs and never start.",
}

// attachesOnce returns the claims that a pod names and that only one node can have.
func attachesOnce(pass *rules.Pass, pod *corev1.Pod) (claims []cluster.Ref) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil || pass.MakesClaim(volume.PersistentVolumeClaim.ClaimName) {
			continue
		}
		ref := pass.Ref(kinds.VolumeClaim, volume.PersistentVolumeClaim.ClaimName)
		claim, presence := cluster.GetAs[corev1.PersistentVolumeClaim](pass.Cluster, ref)
		if presence == cluster.Found && slices.Equal(claim.Spec.AccessModes, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}) && !attachesOften(pass, claim) {
			claims = append(claims, ref)
		}
	}
	return claims
}

// attachesOften reports whether a claim is bound to a volume that allows more than the claim asks for.
func attachesOften(pass *rules.Pass, claim *corev1.PersistentVolumeClaim) bool {
	volume, presence := cluster.GetAs[corev1.PersistentVolume](pass.Cluster, cluster.Ref{Kind: kinds.Volume, Name: claim.Spec.VolumeName})
	return presence == cluster.Found && (slices.Contains(volume.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(volume.Spec.AccessModes, corev1.ReadOnlyMany))
}

// volumeUse is the pods of one workload that mount a claim.
type volumeUse struct {
	first *rules.Pass
	pods  int64
	nodes sets.Set[string]
}

func checkOneNodeVolumes(root *rules.Pass) (decisions []rules.Decision) {
	if root.Parent != nil || root.Operation == rules.Stored || root.Schedule.Plan == nil {
		return nil
	}
	uses := map[cluster.Ref]*volumeUse{}
	for i, pod := range root.Schedule.Pods {
		if pod.Result.Placement == nil || demand.Of(pod).Idle || staysOnOneNode(pod.Candidate().Pod) {
			continue
		}
		for _, claim := range attachesOnce(pod, pod.Candidate().Pod) {
			uses[claim] = cmp.Or(uses[claim], &volumeUse{first: pod, nodes: sets.New[string]()})
			uses[claim].pods += min(root.Schedule.Groups[i].Count, root.Schedule.Wanted)
			uses[claim].nodes.Insert(pod.Result.Placement.Feasible...)
		}
	}
	for _, claim := range slices.SortedFunc(maps.Keys(uses), func(a, b cluster.Ref) int { return cmp.Compare(a.Name, b.Name) }) {
		decisions = append(decisions, wordVolumeUse(root, claim, uses[claim])...)
	}
	return decisions
}

func staysOnOneNode(pod *corev1.Pod) bool {
	return slices.ContainsFunc(terms.PodAffinity(pod), func(term corev1.PodAffinityTerm) bool { return term.TopologyKey == corev1.LabelHostname })
}

func wordVolumeUse(root *rules.Pass, claim cluster.Ref, use *volumeUse) []rules.Decision {
	elsewhere := func(user *scheduler.Resident) bool { return len(use.nodes.Clone().Delete(user.Node.Name)) > 0 }
	others := slices.DeleteFunc(root.Scheduler().Users(claim), func(user *scheduler.Resident) bool { return user.Terminating || !elsewhere(user) })
	field, _ := use.first.RootField("spec.volumes")
	decision := rules.Decision{Outcome: rules.Warn, Field: field, Fix: "Use a claim that is ReadWriteMany or ReadOnlyMany, or give each pod a claim of its own."}
	var who string
	switch {
	case use.pods > 1 && len(use.nodes) > 1:
		who = fmt.Sprintf("its %d pods can land on different nodes", use.pods)
	case len(others) > 0 && use.pods > 0:
		who = fmt.Sprintf("pod %s has it on %s", others[0].Name, others[0].Node.Name)
	case stallsOnUpdate(root) && elsewhere(root.Schedule.Replaced[0]):
		who = fmt.Sprintf("the old pod keeps it on %s until the new one is ready", root.Schedule.Replaced[0].Node.Name)
		decision.Fix = stopOldFirst(root.Object, "the volume is then free for the new pod")
	default:
		return nil
	}
	cause := fmt.Sprintf("claim %s is ReadWriteOnce, and %s", claim.Name, who)
	decision.Headline = "may have pods that never start: " + cause
	decision.Summary = phrase.Capital(cause) + ". Such a volume attaches to one node, so a pod on any other takes its GPUs and never starts."
	return []rules.Decision{decision}
}

// heldVolume explains a stored pod whose volume does not attach because a pod on another node has it.
func (s *subject) heldVolume(event events.Event) []rules.Decision {
	if event.Reason != events.FailedAttach {
		return nil
	}
	for _, claim := range attachesOnce(s.Pass, s.pod) {
		users := slices.DeleteFunc(s.state.Users(claim), func(user *scheduler.Resident) bool { return user.Node.Name == s.pod.Spec.NodeName })
		if len(users) == 0 {
			continue
		}
		cause := fmt.Sprintf("claim %s is ReadWriteOnce, and pod %s has it on %s", claim.Name, users[0].Name, users[0].Node.Name)
		decision := rules.Decision{
			Rule: notStartedRule, Outcome: rules.Block, Cause: rules.NotStarted, WaitingHelps: users[0].Terminating,
			Headline: "is placed on " + s.pod.Spec.NodeName + " but does not run: " + cause, Summary: phrase.Capital(cause) + ".",
			Fix: "Stop that pod, or use a claim that is ReadWriteMany or ReadOnlyMany in " + s.source().name + ".",
		}
		if deployment, earlier := s.earlierPods(); slices.Contains(earlier, users[0]) {
			decision.Rule, decision.Fix = rolloutRule, stopOldFirst(deployment, "the volume then moves to the new pod")
			decision.Summary += " That is the old pod of the same Deployment, which stops only when this one is ready."
		}
		return []rules.Decision{decision}
	}
	return nil
}

// quoteProvisioner adds why a claim that exists gets no volume, if its events say so.
func (s *subject) quoteProvisioner(fault *scheduler.Unusable, decision *rules.Decision) {
	if s.Trial || fault == nil || fault.Object.Kind != kinds.VolumeClaim || fault.Problem != scheduler.NotBound {
		return
	}
	message := cluster.Optional(s.Cluster, func() string {
		claim, presence := s.Cluster.Stored(fault.Object)
		if presence != cluster.Found {
			return ""
		}
		return events.Latest(s.Cluster, claim, events.OfClaim...).Message
	})
	if message == "" {
		return
	}
	decision.Headline += ": " + events.Brief(message)
	decision.Because = append(decision.Because, rules.Evidence{Subject: rules.SubjectAt(fault.Object), Fact: "reports: " + message})
	decision.Fix = fmt.Sprintf("Mend what the message names in claim %s or its StorageClass, or name another claim in %s.", fault.Object.Name, s.source().name)
}
