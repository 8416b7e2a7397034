package scaling

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Prospect is whether the pods get their nodes.
type Prospect int

// The prospects.
const (
	// Comes: all of them do.
	Comes Prospect = iota
	// FallsShort: at most some do.
	FallsShort
	MayCome
	Refused
)

// Answer is what one autoscaler does for the pods.
type Answer struct {
	Prospect Prospect
	// Cause is a clause. For Comes it follows "until".
	Cause string
	// More and Fix are whole sentences.
	More, Fix string
	Because   []rules.Evidence
	// Served is for FallsShort: the most pods that get a node, for each entry of Waiting.
	Served []int64
	// Unsuited says that the refusal is only that no new node would suit the pods.
	Unsuited bool
	// WaitingHelps says that the refusal can end by itself.
	WaitingHelps bool
	// Certain says that, although no node is in view, none is hidden from it.
	Certain bool
	// ByGroups says that the cluster autoscaler was judged by its groups, and not only by its traces.
	ByGroups bool
	ScaleUp  rules.ScaleUp
}

// Decide puts an autoscaler's answer into the report, and words it. Ask returns nil if it has nothing to say.
func (p *Pods) Decide(ask func(*Pods) *Answer) []rules.Decision {
	answer := ask(p)
	if answer == nil {
		return nil
	}
	answer = p.withTolerations(answer, ask)
	p.report(answer)
	p.byGroups = p.byGroups || answer.ByGroups
	if p.Finding == nil && !p.NoNodes {
		return nil
	}
	decision := rules.Decision{Field: p.Field, Fix: answer.Fix, Because: answer.Because}
	switch answer.Prospect {
	case Comes:
		p.welcome(&decision, answer)
	case FallsShort:
		p.fallShort(&decision, answer)
	case MayCome:
		p.doubt(&decision, answer)
	case Refused:
		p.refuse(&decision, answer)
	}
	decision.Summary = strings.TrimSpace(decision.Summary + " " + answer.More)
	// Nodes that are not in view may take the pods, so an answer can then only add to the scheduler's word.
	if !p.established(answer) && !p.Stored() && decision.Outcome != rules.Unknown {
		decision.Outcome, decision.Leads, decision.Headline = rules.Note, false, ""
	}
	return []rules.Decision{decision}
}

// withTolerations asks again for the pods as the plugin ExtendedResourceToleration leaves them.
// They were finished without it unless a node that exists has such a taint.
func (p *Pods) withTolerations(answer *Answer, ask func(*Pods) *Answer) *Answer {
	if answer.Prospect == Comes || p.Stored() {
		return answer
	}
	variant, differs := *p, false
	variant.Waiting = slices.Clone(p.Waiting)
	for i, each := range p.Waiting {
		pod := *each.Pod.Pod
		if lacked := apiserver.LackedTolerations(&pod); len(lacked) > 0 {
			pod.Spec.Tolerations = slices.Concat(pod.Spec.Tolerations, lacked)
			variant.Waiting[i].Pod, differs = p.passes[each.Group].CandidateOf(&pod), true
		}
	}
	if !differs {
		return answer
	}
	better := ask(&variant)
	if better == nil || better.Prospect >= answer.Prospect {
		return answer
	}
	switch apiserver.TolerationPlugin(p.Cluster).Presence {
	case cluster.Found:
		return better
	case cluster.Unknown:
		answer.Prospect, answer.Fix = MayCome, rules.SettleToleration
		answer.Cause += ", unless the API server adds a toleration"
	}
	return answer
}

// Judged reports whether an answer has been given by the groups of the cluster autoscaler.
func (p *Pods) Judged() bool { return p.byGroups }

// established reports whether it is known that the pods lack a node.
func (p *Pods) established(answer *Answer) bool {
	return !p.NoNodes || p.Finding != nil || (answer.Certain && p.Scheduler().AllNodes && !p.Cluster.Local())
}

// report keeps the most hopeful of several autoscalers' answers.
func (p *Pods) report(answer *Answer) {
	scaleUp := answer.ScaleUp
	switch {
	case p.held():
		scaleUp = rules.ScaleUp{State: rules.NoGrowth}
	case !p.established(answer) && !p.Stored():
		scaleUp = rules.ScaleUp{State: rules.MayGrow, Groups: scaleUp.Groups}
	}
	hope := []rules.Growth{rules.NoGrowth, rules.MayGrow, rules.Grows}
	if before := p.Result.ScaleUp; before == nil || slices.Index(hope, scaleUp.State) > slices.Index(hope, before.State) {
		p.Result.ScaleUp = &scaleUp
	}
}

// blockedOtherwise reports whether something holds up the subject that no node mends.
func (p *Pods) blockedOtherwise() bool {
	for each := range p.Result.All() {
		if slices.ContainsFunc(each.Decisions, func(d rules.Decision) bool {
			return d.Outcome == rules.Block && !d.Cause.LacksNode() && d.Cause != rules.Reported && d.Cause != rules.NoNodeComes
		}) {
			return true
		}
	}
	return false
}

// lack says why the pods have no node. The engine makes a note of that finding, which check does not show.
func (p *Pods) lack() string {
	if p.Finding == nil {
		return ""
	}
	return " " + phrase.FirstSentence(p.Finding.Summary) + "."
}

func (p *Pods) welcome(decision *rules.Decision, answer *Answer) {
	decision.Outcome, decision.Cause = rules.Note, rules.NodeComes
	decision.Summary = fmt.Sprintf("It %s until %s.", p.opening(), answer.Cause)
	switch {
	case p.held():
		decision.Summary = fmt.Sprintf("Once it is released, it %s until %s.", p.opening(), answer.Cause)
	case !p.established(answer) && !p.Stored():
		decision.Summary = fmt.Sprintf("If no node has room, it %s until %s.", p.opening(), answer.Cause)
	default:
		decision.Headline = p.opening() + " until " + answer.Cause
		decision.Leads = p.Stored() && !p.blockedOtherwise()
	}
}

func (p *Pods) fallShort(decision *rules.Decision, answer *Answer) {
	served := int64(0)
	for _, pods := range answer.Served {
		served += pods
	}
	cause := fmt.Sprintf("new nodes take at most %d of them: %s", served, answer.Cause)
	decision.Outcome, decision.Cause, decision.Headline = rules.Warn, rules.NodeComes, p.opening()+", and "+cause
	decision.Summary = fmt.Sprintf("It %s, and %s.", p.opening(), cause)
	if p.Stuck(answer.Served) {
		decision.Outcome, decision.Cause, decision.Leads = rules.Block, rules.NoNodeComes, !p.blockedOtherwise()
		decision.Summary += " It cannot run with so few, so those nodes would stand idle."
	}
}

func (p *Pods) doubt(decision *rules.Decision, answer *Answer) {
	decision.Outcome, decision.Cause = rules.Unknown, rules.NodeMayCome
	decision.Headline = p.opening() + " unless a node comes: " + answer.Cause
	decision.Summary = "Whether a node will come is unknown: " + answer.Cause + "." + p.lack()
	switch {
	case !p.established(answer):
		decision.Outcome, decision.Headline, decision.Fix = rules.Note, "", ""
	case p.Finding == nil:
	case p.Finding.Waits != nil:
		decision.Waits = &rules.Wait{For: p.Finding.Waits.For, Opening: p.opening() + " unless a node comes, since", Besides: answer.Fix}
	case p.Finding.Tried:
		decision.Fix += " If none comes: " + p.Finding.Fix
	}
}

func (p *Pods) refuse(decision *rules.Decision, answer *Answer) {
	decision.Outcome, decision.Cause, decision.WaitingHelps = rules.Block, rules.NoNodeComes, answer.WaitingHelps
	decision.Summary = "No node will come: " + answer.Cause + "."
	switch {
	case !p.established(answer) && !p.Stored():
		if answer.Unsuited {
			decision.Outcome, decision.Cause = rules.Unknown, rules.NoCause
			decision.Summary += " Whether a node that exists takes " + p.Them() + " was not checked."
			decision.Fix += " To check the nodes: " + p.HowToSupply()
		}
	case p.findingSaysMore(answer):
		decision.Outcome = rules.Note
		if answer.Unsuited {
			decision.Fix = ""
		}
	default:
		decision.Headline = p.opening() + ", and no node will come: " + answer.Cause
		decision.Leads = !p.blockedOtherwise()
	}
}

// findingSaysMore reports whether what was found about the nodes that exist is a better answer than a refusal.
func (p *Pods) findingSaysMore(refusal *Answer) bool {
	finding := p.Finding
	switch {
	case finding == nil:
		return p.Stored() && refusal.Unsuited
	case finding.Outcome != rules.Block || finding.Misspelt != "":
		return true
	}
	return refusal.Unsuited && (finding.Cause != rules.NoNode || finding.Waits != nil)
}
