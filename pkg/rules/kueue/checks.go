package kueue

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const provisioning = prefix + "provisioning-request"

var (
	provisioningConfigKind  = schema.GroupKind{Group: group, Kind: "ProvisioningRequestConfig"}
	provisioningRequestKind = schema.GroupKind{Group: "autoscaling.x-k8s.io", Kind: "ProvisioningRequest"}
	multiKueueConfigKind    = schema.GroupKind{Group: group, Kind: "MultiKueueConfig"}
	workerKind              = schema.GroupKind{Group: group, Kind: "MultiKueueCluster"}
)

var checkReads = []rules.Read{
	{Kind: checkKind, Fields: []string{"spec.controllerName", "spec.parameters", "status.conditions"}},
	{Kind: provisioningConfigKind, Fields: []string{"spec.managedResources"}},
	{Kind: provisioningRequestKind, Fields: []string{"status.conditions"}},
	{Kind: multiKueueConfigKind, Fields: []string{"spec.clusters"}},
	{Kind: workerKind, Fields: []string{"status.conditions"}},
}

// optionalGet is for an object that only adds detail. It returns nil unless that is found.
func optionalGet[T any](pass *rules.Pass, ref cluster.Ref) *T {
	return cluster.Optional(pass.Cluster, func() *T {
		found, _ := cluster.GetAs[T](pass.Cluster, ref)
		return found
	})
}

func checkNamed(pass *rules.Pass, name string) *admissionCheck {
	return cmp.Or(optionalGet[admissionCheck](pass, cluster.Ref{Kind: checkKind, Name: name}), &admissionCheck{})
}

// dispatches tells whether a LocalQueue leads to a MultiKueue admission check.
func dispatches(pass *rules.Pass, name string) cluster.Presence {
	local, presence := cluster.GetAs[localQueue](pass.Cluster, pass.Ref(localQueueKind, name))
	if presence != cluster.Found {
		return presence
	}
	q, presence := cluster.GetAs[clusterQueue](pass.Cluster, cluster.Ref{Kind: clusterQueueKind, Name: local.Spec.ClusterQueue})
	if presence != cluster.Found {
		return presence
	}
	result := cluster.Absent
	for _, listed := range q.checks() {
		switch check, presence := cluster.GetAs[admissionCheck](pass.Cluster, cluster.Ref{Kind: checkKind, Name: listed.Name}); {
		case presence == cluster.Unknown:
			result = cluster.Unknown
		case presence == cluster.Found && check.Spec.ControllerName == multiKueue:
			return cluster.Found
		}
	}
	return result
}

// pendingChecks returns, sorted, the checks that are not Ready at once for pod sets on some flavors.
func (q *queue) pendingChecks(pass *rules.Pass, demands []demand, flavors []string) (names []string) {
	for _, rule := range q.checks() {
		applies := len(rule.OnFlavors) == 0 || slices.ContainsFunc(flavors, func(name string) bool { return slices.Contains(rule.OnFlavors, name) })
		if applies && !readyAtOnce(pass, checkNamed(pass, rule.Name), demands) {
			names = append(names, rule.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// readyAtOnce holds for a provisioning check when the job asks for nothing that it manages.
func readyAtOnce(pass *rules.Pass, check *admissionCheck, demands []demand) bool {
	if check.Spec.ControllerName != provisioning {
		return false
	}
	config := optionalGet[checkConfig](pass, cluster.Ref{Kind: provisioningConfigKind, Name: check.Spec.Parameters.Name})
	if config == nil {
		pass.Assume("A provisioning check whose ProvisioningRequestConfig is not in view is taken to manage all resources.")
		return false
	}
	managed := config.Spec.ManagedResources
	return len(managed) > 0 && !slices.ContainsFunc(demands, func(d demand) bool {
		return d.count > 0 && slices.ContainsFunc(managed, func(name string) bool { return d.raw[name] > 0 })
	})
}

// putsOffTopology reports whether a check has to find the nodes before pods can be placed on a flavor.
func (q *queue) putsOffTopology(pass *rules.Pass, demands []demand, flavor string) bool {
	return slices.ContainsFunc(q.pendingChecks(pass, demands, []string{flavor}), func(name string) bool {
		controller := checkNamed(pass, name).Spec.ControllerName
		return controller == provisioning || controller == multiKueue
	})
}

func checksNamed(names []string) string {
	return phrase.Plural(len(names), "AdmissionCheck ", "AdmissionChecks ") + phrase.And(names)
}

// awaitsChecks is the answer for a new job that gets its quota. Every job of such a queue meets the checks, so it is no finding.
func awaitsChecks(pass *rules.Pass, names []string, reserved *answer) *answer {
	clause := "then waits for " + checksNamed(names)
	result := noted(rules.Waits, "gets its quota, and "+clause, reserved.Summary+" It "+clause+".")
	result.Cause, result.WaitingHelps, result.Checks = rules.Queued, true, names
	if reserved.Outcome == rules.Warn {
		result.Outcome, result.Fix = rules.Warn, reserved.Fix
	}
	for _, name := range names {
		check := checkNamed(pass, name)
		fact := "is decided by the controller " + check.Spec.ControllerName
		switch check.Spec.ControllerName {
		case provisioning:
			fact = "is Ready once a ProvisioningRequest has got nodes for all its pods"
		case multiKueue:
			fact = "is Ready once a worker cluster admits the job"
		}
		result.Because = append(result.Because, rules.Fact(cluster.Ref{Kind: checkKind, Name: name}, fact))
	}
	return result
}

func inactiveCheck(pass *rules.Pass, ref cluster.Ref, check *admissionCheck) *answer {
	result := inactive(ref, check.Status.Conditions)
	if result != nil {
		result.Because = append(result.Because, workersSay(pass, check)...)
	}
	return result
}

// workersSay names the worker clusters of a MultiKueue check that are not connected.
func workersSay(pass *rules.Pass, check *admissionCheck) (facts []rules.Evidence) {
	if check.Spec.ControllerName != multiKueue {
		return nil
	}
	config := optionalGet[checkConfig](pass, cluster.Ref{Kind: multiKueueConfigKind, Name: check.Spec.Parameters.Name})
	for _, name := range cmp.Or(config, &checkConfig{}).Spec.Clusters {
		ref := cluster.Ref{Kind: workerKind, Name: name}
		worker := optionalGet[conditioned](pass, ref)
		if worker != nil && worker.Status.Conditions.fails("Active") {
			facts = append(facts, rules.Fact(ref, "is not active "+worker.Status.Conditions.get("Active").detail()))
		}
	}
	return facts
}

// detail gives "(Reason): message".
func (c condition) detail() string {
	return strings.TrimSuffix(fmt.Sprintf("(%s): %s", c.Reason, c.Message), ": ")
}

// requestSays reports on the latest attempt of a provisioning check.
func requestSays(pass *rules.Pass, w *workload, check string) []rules.Evidence {
	requests := cluster.Optional(pass.Cluster, func() []*conditioned {
		return cluster.AllAs[conditioned](pass.Cluster, cluster.Query{Kind: provisioningRequestKind, Namespace: w.Metadata.Namespace})
	})
	var latest *conditioned
	attempt := 0
	for _, request := range requests {
		suffix, own := strings.CutPrefix(request.Metadata.Name, w.Metadata.Name+"-"+check+"-")
		if n, err := strconv.Atoi(suffix); own && err == nil && n > attempt {
			latest, attempt = request, n
		}
	}
	if latest == nil {
		return nil
	}
	fact := "has no answer from the autoscaler yet"
	switch status := latest.Status.Conditions; {
	case status.holds("Failed"):
		fact = "has failed " + status.get("Failed").detail()
	case status.holds("Provisioned"):
		fact = "is provisioned"
	case status.fails("Provisioned"):
		fact = "is not provisioned yet " + status.get("Provisioned").detail()
	case status.holds("Accepted"):
		fact = "is accepted, and not provisioned yet"
	}
	ref := cluster.Ref{Kind: provisioningRequestKind, Namespace: w.Metadata.Namespace, Name: latest.Metadata.Name}
	return []rules.Evidence{rules.Fact(ref, fmt.Sprintf("is attempt %d, and %s", attempt, fact))}
}

// openChecks returns the checks of a stored Workload that are not Ready, and what they and their controllers say.
func (w *workload) openChecks(pass *rules.Pass) (names []string, facts []rules.Evidence) {
	for _, state := range w.Status.AdmissionChecks {
		if state.State == "Ready" {
			continue
		}
		names = append(names, state.Name)
		facts = append(facts, rules.Fact(cluster.Ref{Kind: checkKind, Name: state.Name}, "is "+state.State+": "+cmp.Or(state.Message, "it gives no message")))
		check := checkNamed(pass, state.Name)
		if check.Spec.ControllerName == provisioning {
			facts = append(facts, requestSays(pass, w, state.Name)...)
		}
		facts = append(facts, workersSay(pass, check)...)
	}
	if len(names) > 0 && len(w.Status.Nominated) > 0 {
		facts = append(facts, rules.Fact(w.ref(), "is offered to the worker "+phrase.Plural(len(w.Status.Nominated), "cluster ", "clusters ")+phrase.Few(w.Status.Nominated)))
	}
	slices.Sort(names)
	return names, facts
}

// checking is the answer for a stored Workload that has quota, and is not admitted.
func (w *workload) checking(pass *rules.Pass) *answer {
	names, facts := w.openChecks(pass)
	result := waiting(rules.Queued, "it has quota, and Kueue has not admitted it yet", "Wait; if it stays so, look at the Workload's events.")
	for _, check := range slices.Backward(w.Status.AdmissionChecks) {
		switch check.State {
		case "Ready":
		case "Rejected":
			return never(rules.Queued, "AdmissionCheck "+check.Name+" has rejected it", "Mend what the check's message names, and submit it again.", facts...)
		default:
			result = waiting(rules.Queued, fmt.Sprintf("it has quota, and AdmissionCheck %s is %s", check.Name, check.State),
				"Wait for the check; if it stays so, look at the check's controller.", facts...)
		}
	}
	result.Checks = names
	return result
}
