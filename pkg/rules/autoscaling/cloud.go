package autoscaling

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/autoscaler"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/events"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/scaling"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

var cloudRule = rules.Rule{
	ID: "autoscaler/cloud", Stage: rules.Scale, Reads: scaling.Reads,
	Run: onLackingPods(func(pass *rules.Pass) bool { return pass.Schedule.Plan != nil && tracesOf(pass).any() }, askCloud),
	Doc: "A cluster autoscaler is at work whose node groups are not in view. The rule passes on its events on the pod, and its ConfigMap cluster-autoscaler-status.\n\n" +
		"Where it has not spoken, the lack of a node is unknown if a new one could end it. It stays a block for a missing claim or class, " +
		"a pod that is tied to certain nodes, a slip of a name that some nodes have, and the autoscaler's own no.",
}

// traces are what a cluster autoscaler leaves in a cluster.
type traces struct {
	// program and status may be nil.
	program *scaling.Program
	status  *autoscaler.Status
	// marked says that it has tainted a node for removal.
	marked bool
	// ofClusterAPI says that Cluster API makes the nodes, so that an autoscaler may run in another cluster.
	ofClusterAPI bool
}

func (t traces) atWork() bool {
	return (t.program != nil && !t.program.Stopped) || t.status != nil || t.marked
}

func (t traces) any() bool { return t.atWork() || t.ofClusterAPI }

func tracesOf(pass *rules.Pass) traces {
	type key struct{}
	return rules.Memo(pass, key{}, func() (t traces) {
		nodes := pass.Scheduler().Nodes
		var settings autoscaler.Settings
		// One of Cluster API with a kubeconfig serves another cluster.
		t.program = scaling.FindProgram(pass.Cluster, func(s autoscaler.Settings) bool { return s.ServesOwnCluster() || !s.OfClusterAPI() })
		if t.program != nil {
			settings = t.program.Settings
		}
		t.status = autoscaler.ReadStatus(pass.Cluster, settings, autoscaler.Now(nodes))
		t.marked = slices.ContainsFunc(nodes, isMarked)
		t.ofClusterAPI = settings.OfClusterAPI() || autoscaler.ClusterOf(nodes) != nil
		return t
	})
}

func isMarked(node *scheduler.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == autoscaler.CandidateTaint || t.Key == autoscaler.DeletionTaint
	})
}

func askCloud(pods *scaling.Pods) *scaling.Answer {
	event := pods.Event(events.NotKarpenter, events.OfAutoscaler...)
	if pods.Judged() || (event.Reason == "" && (pods.NoNodes || pods.Finding == nil)) {
		return nil
	}
	t := tracesOf(pods.Pass)
	var answer *scaling.Answer
	switch {
	case event.Reason != "":
		answer = t.fromEvent(pods, event)
	case !t.any() || misspelt(pods) != "" || hopeless(pods):
		return nil
	case !t.atWork():
		pods.Assume("Whether a node will be added was not checked: Cluster API makes the nodes, and none of its autoscaled groups is in view. " + whereGroupsAre(pods))
		return nil
	default:
		answer = t.fromStatus(pods)
	}
	if event.Reason != events.ScaledUp {
		answer.Because = t.evidence()
	}
	return answer
}

func whereGroupsAre(pods *scaling.Pods) string {
	if _, unread := autoscaler.Groups(pods.Management); unread != nil && !pods.Management.Local() {
		return phrase.Capital(words.Missing(*unread, pods.Management)) + ". " + pods.HowToSupply()
	}
	return "If the groups are in a management cluster, pass --management-context NAME."
}

// step matches one group in a TriggeredScaleUp event: "{gpu 1->3 (max: 6)}".
var step = regexp.MustCompile(`\{(\S+) (\d+)->(\d+) `)

func (t traces) fromEvent(pods *scaling.Pods, event events.Event) *scaling.Answer {
	said := scaling.Quote("The autoscaler", event)
	switch event.Reason {
	case events.NotScaledUp:
		return refusal(pods, event)
	case events.FailedScaleUp:
		answer := refused("the autoscaler has tried, and the cloud gave none", "It tries again by itself. If that fails too, have an administrator check the cloud's quota, or choose another zone or machine type.")
		answer.More, answer.WaitingHelps = said, true
		return answer
	}
	asked := step.FindStringSubmatch(event.Message)
	if asked == nil {
		answer := comes("a node joins, which the autoscaler has asked for")
		answer.More = said
		return answer
	}
	name, status := path.Base(asked[1]), t.status.Of(asked[1])
	switch {
	case status.Obstacle() == autoscaler.BackingOff:
		answer := refused(name+" was to grow for it, but "+scaling.Backoff(status), "The autoscaler tries again within 30 minutes. Have an administrator check the cloud's quota and capacity for that group.")
		answer.WaitingHelps = true
		return answer
	case status != nil && !status.Growing():
		return mayCome("the autoscaler grew "+name+" for it, and waits for no more nodes", "Run this again in a minute. If the new node does not take the pod, compare it with what the pod asks for.")
	case t.status != nil && t.status.Stale:
		return mayCome(scaling.Stale(t.status))
	}
	answer := comes(fmt.Sprintf("a node joins: the autoscaler has raised %s from %s to %s", name, asked[2], asked[3]))
	answer.ScaleUp.Groups = []string{asked[1]}
	return answer
}

// refusal passes on the reasons, which follow the message's first colon.
func refusal(pods *scaling.Pods, event events.Event) *scaling.Answer {
	_, reasons, listed := strings.Cut(event.Message, ":")
	reasons = strings.TrimSpace(reasons)
	answer := refused("the autoscaler declines", "Change what "+pods.Author()+" asks for, or have an administrator add a group that fits it or let one grow.")
	switch {
	case reasons != "" && events.Brief(reasons) == reasons:
		answer.Cause = "the autoscaler reports " + reasons
		answer.More = "Each number counts groups."
	case reasons != "":
		answer.More = "It reports " + reasons + ". Each number counts groups."
	case listed:
		answer.Cause = "the autoscaler declines, and names no group at all"
	}
	return answer
}

func (t traces) fromStatus(pods *scaling.Pods) *scaling.Answer {
	priority := scheduling.PodPriority(pods.Waiting[0].Pod.Pod)
	var open []string
	listed := t.status != nil && len(t.status.Groups) > 0
	for i := 0; listed && i < len(t.status.Groups); i++ {
		if group := &t.status.Groups[i]; group.Growing() || group.Obstacle() == autoscaler.Open {
			open = append(open, path.Base(group.Name))
		}
	}
	fix := "Once the pod exists, run explain on it: the autoscaler's event then says whether a group fits."
	if pods.Stored() {
		fix = "Run this again in a minute. The autoscaler leaves no event while the pod waits for a node that is already on its way."
	}
	if t.ofClusterAPI {
		fix = whereGroupsAre(pods)
	}
	switch {
	case t.status != nil && t.status.Stale:
		return mayCome(scaling.Stale(t.status))
	case t.status.Unhealthy():
		return refused("the autoscaler has stopped, since too many nodes are unready", scaling.UnreadyFix)
	case t.program != nil && priority < t.program.Cutoff() && pods.Cluster.Holds(t.program.Ref, scaling.FlagsField):
		return refused(fmt.Sprintf("a priority of %d is below the autoscaler's cutoff of %d", priority, t.program.Cutoff()), "Give the pods of "+pods.Author()+" a higher priority class.")
	case listed && len(open) == 0:
		return refused("the autoscaler's status shows no group that can grow", "Have an administrator raise a group's maximum, or mend what holds it back.")
	case listed:
		return mayCome("the autoscaler can grow "+phrase.Few(open)+", whose machines are not in view", fix)
	}
	return mayCome("an autoscaler is at work, and its groups are not in view", fix)
}

// evidence lists the groups that are closed or growing, as the status has them.
func (t traces) evidence() (because []rules.Evidence) {
	for i := 0; t.status != nil && i < len(t.status.Groups) && len(because) < mostShown; i++ {
		group, fact := &t.status.Groups[i], ""
		switch obstacle := group.Obstacle(); {
		case group.Growing():
			fact = fmt.Sprintf("is growing to %d", group.Health.Target)
		case obstacle == autoscaler.BackingOff:
			fact = scaling.Backoff(group)
		case obstacle == autoscaler.Unhealthy:
			fact = "is unhealthy: too few of its nodes are ready"
		case obstacle == autoscaler.AtMax:
			fact = fmt.Sprintf("is at its maximum, %d of %d", group.Health.Target, group.Health.Max)
		default:
			continue
		}
		because = append(because, rules.Evidence{Subject: rules.Subject{Kind: "Group", Name: path.Base(group.Name)}, Fact: fact})
	}
	return because
}
