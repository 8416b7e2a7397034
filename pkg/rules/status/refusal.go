package status

import (
	"regexp"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// refusal is the API server's message about a pod that it did not create, taken apart.
type refusal struct {
	// reason is without what controllers put before it, in which the pod's name differs with each try.
	reason string
	by     rules.Admitter
	// webhook has refused, or with down did not answer.
	webhook string
	down    bool
	// awaitsLeader is JobSet's refusal of a pod while its Job's first has no node.
	awaitsLeader bool
}

var (
	refusalPrefix = regexp.MustCompile(`^(\(combined from similar events\): )?(Error creating: |(?i:create) Pod \S+ in StatefulSet \S+ failed error: )?` +
		`(pods "[^"]*" is forbidden: )?(pod rejected: )?`)
	invalidPod   = regexp.MustCompile(`^Pod "[^"]*" is invalid: `)
	webhookCall  = regexp.MustCompile(`(failed calling|admission) webhook "([^"]+)"`)
	leaderWait   = regexp.MustCompile(`follower pod node selector|leader pod not yet scheduled|expected 1 leader pod`)
	longRevision = regexp.MustCompile(`^metadata.labels: Invalid value: "[^"]*-\w{6,10}": must be no more than 63`)

	admitters = []struct {
		by   rules.Admitter
		says *regexp.Regexp
	}{
		{rules.ByPolicy, regexp.MustCompile(`ValidatingAdmissionPolicy`)},
		{rules.ByPodSecurity, regexp.MustCompile(`violates PodSecurity`)},
		{rules.ByQuota, regexp.MustCompile(`(exceeded|failed|insufficient) quota`)},
		{rules.ByLimitRange, regexp.MustCompile(`(usage|ratio) per (Container|Pod)`)},
		{rules.ByServiceAccount, regexp.MustCompile(`error looking up service account`)},
		{rules.ByClass, regexp.MustCompile(`RuntimeClass|PriorityClass`)},
	}
)

func readRefusal(message string) refusal {
	r := refusal{reason: refusalPrefix.ReplaceAllString(message, ""), awaitsLeader: leaderWait.MatchString(message)}
	if call := webhookCall.FindStringSubmatch(r.reason); call != nil {
		r.webhook, r.down = call[2], call[1] != "admission"
		return r
	}
	if invalidPod.MatchString(r.reason) {
		r.reason, r.by = invalidPod.ReplaceAllString(r.reason, ""), rules.ByValidation
		return r
	}
	for _, each := range admitters {
		if each.says.MatchString(r.reason) {
			r.by = each.by
			break
		}
	}
	return r
}

// predicted returns the denial of a pod that the workload would make next, if it comes from the same admitter.
func (r refusal) predicted(pass *rules.Pass) *rules.Decision {
	component := ""
	for _, system := range pass.Systems() {
		if r.webhook != "" && system.Component != nil && system.Component.OwnsWebhook("", r.webhook) {
			component = pass.Named(system.Component)
		}
	}
	same := func(d rules.Decision) bool {
		return d.Outcome == rules.Deny && ((r.by != rules.UnknownAdmitter && d.RefusedBy == r.by) || (component != "" && d.By == component))
	}
	for derived := range pass.Result.All() {
		if i := slices.IndexFunc(derived.Decisions, same); i >= 0 {
			return &derived.Decisions[i]
		}
	}
	return nil
}
