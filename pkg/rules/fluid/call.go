package fluid

import (
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// call is the webhook's work on one pod. It changes only its own copy.
type call struct {
	pass         *rules.Pass
	installation *installation
	namespace    string
	labels       map[string]string
	// written is the pod as it came, and pod as the plugins so far have left it.
	written, pod map[string]any
	changed      bool
	profile      *profile
	// mounts are the mounted datasets, one for each claim, in volume order.
	mounts    []*mount
	decisions []rules.Decision
	additions []rules.Addition
	// requirements are the additions that came as required terms.
	requirements []requirement
}

func newCall(pass *rules.Pass, pod map[string]any) *call {
	return &call{
		pass: pass, installation: installed(pass), namespace: pass.Object.GetNamespace(),
		labels: fieldpath.Strings(pod, "metadata.labels"), written: pod, pod: pod,
	}
}

func callWebhook(pass *rules.Pass, pod map[string]any) *call {
	c := newCall(pass, pod)
	times := c.timesCalled()
	why, field := c.switchedOff()
	switch {
	case times == 0:
		c.explainNoCall()
	case pass.Operation == rules.Update:
		c.leftAlone("it exists already, and only a new pod is changed", "")
	case why != "":
		c.leftAlone(why, field)
	case c.resolve():
		// A pod with both opt-in labels meets the handler twice.
		for ; times > 0 && why == ""; why, _ = c.switchedOff() {
			c.runChain()
			times--
		}
		c.reencode()
		c.warnOfTerms()
	default:
		// Whatever the claims turn out to be, the pod does not pass with its newer fields.
		c.reencode()
	}
	return c
}

func (c *call) decide(rule string, decision rules.Decision) {
	decision.Rule = rule
	if !slices.ContainsFunc(c.decisions, func(d rules.Decision) bool { return d.Rule == rule && d.Summary == decision.Summary }) {
		c.decisions = append(c.decisions, decision)
	}
}

func (c *call) has(outcome rules.Outcome) bool {
	return slices.ContainsFunc(c.decisions, func(d rules.Decision) bool { return d.Outcome == outcome })
}

func (c *call) set(field string, value any) {
	c.pod, c.changed = fieldpath.With(c.pod, field, value), true
}

func (c *call) annotation(key string) (string, bool) {
	value, present := fieldpath.Map(c.pod, "metadata.annotations")[key].(string)
	return value, present
}

// webhook names who acts, as in "Fluid v1.0.8 webhook".
func (c *call) webhook() string {
	if c.pass.Operation == rules.Stored && c.pass.Release(component).Origin == rules.Default {
		return "Fluid's webhook"
	}
	return c.pass.Named(component) + " webhook"
}

// next is what a plugin tells the chain.
type next bool

const (
	goOn next = true
	stop next = false
)

func (c *call) runChain() {
	if !c.serverless() && c.labels[serverfulLabel] != "true" {
		return
	}
	if c.profile = loadProfile(c.pass); c.profile.fault != nil {
		c.decide(ruleProfile, *c.profile.fault)
		return
	}
	if c.profile.assumed != "" {
		c.pass.Assume(c.profile.assumed)
	}
	chain := c.profile.chain(c.serverless(), len(c.mounts) > 0)
	if len(chain) == 0 && len(c.mounts) > 0 {
		c.leftAlone("its profile has no plugins for such a pod", "")
	}
	for _, name := range chain {
		if c.runPlugin(name) == stop {
			break
		}
	}
	c.warnOfSchedLabels()
}

// pluginError ends the chain.
func (c *call) pluginError(field, what, fix string, edits ...rules.Edit) next {
	decision := rules.Decision{Outcome: rules.Deny, Field: field, Summary: what + ", so Fluid's webhook refuses the pod.", Fix: fix, Edits: edits}
	if c.pass.Has(swallowsErrors) {
		decision.Outcome, decision.Headline = rules.Warn, "silently gets no more of Fluid's edits: "+what
		decision.Summary = what + ", so Fluid silently admits the pod without its remaining edits, such as affinity, mount propagation or a sidecar."
	}
	c.decide(rulePluginError, decision)
	return stop
}

// withoutFluid is the edit that keeps a pod from the webhook.
func (c *call) withoutFluid() (action string, edits []rules.Edit) {
	label := serverfulLabel
	if c.labels[serverlessLabel] == "true" {
		label = serverlessLabel
	}
	if !c.optedIn() {
		return "set the label " + injectionLabel + "=false on", []rules.Edit{{Field: rules.LabelField(injectionLabel), Value: "false"}}
	}
	return "remove the label " + label + " from", []rules.Edit{{Field: rules.LabelField(serverfulLabel)}, {Field: rules.LabelField(serverlessLabel)}}
}
