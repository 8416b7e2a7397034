package admission

import (
	"fmt"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/demand"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// workloadQuota is the part of resourceQuota that needs all of a workload's pods.
var workloadQuota = rules.Rule{ID: resourceQuota.ID, Stage: rules.Place, Run: checkWorkloadQuota}

func checkWorkloadQuota(root *rules.Pass) []rules.Decision {
	schedule := root.Schedule
	if root.Parent != nil || schedule.Quota == nil || demand.Of(schedule.Pods[schedule.Quota.Group]).Idle {
		return nil
	}
	stop := schedule.Quota
	field, _ := schedule.Pods[stop.Group].RootField("spec")
	cause := fmt.Sprintf("%s has no room for %s", stop.Quota, phrase.Count(stop.Pods, "pod"))
	if schedule.Wanted > stop.Pods {
		cause = fmt.Sprintf("%s lets only %d of its %d pods start", stop.Quota, schedule.Wanted-stop.Pods, schedule.Wanted)
	}
	decision := rules.Decision{
		Outcome: rules.Warn, Cause: rules.NoQuota, WaitingHelps: !stop.UsedBefore.IsZero(), Field: field, Headline: "is short of quota: " + cause,
		Summary: fmt.Sprintf("%s. Its %s allows %s, of which %s are in use, and the next pod needs %s.", cause, stop.Entry, &stop.Hard, &stop.UsedBefore, &stop.Need),
		Fix:     fmt.Sprintf("Run fewer pods of %s, ask for less in each, or have an administrator raise the quota.", root.Author()),
	}
	gang := splitsGang(schedule.Groups)
	if gang || schedule.Wanted == stop.Pods {
		decision.Outcome = rules.Block
	}
	if gang {
		decision.Summary += " The pods work only together."
	}
	return []rules.Decision{decision}
}

// splitsGang reports whether the quota stops pods without which the first replica does not work.
func splitsGang(groups []scheduler.Group) bool {
	first, size, split := groups[0].Gang, int64(0), false
	for _, group := range groups {
		if group.Gang == first && group.Count > 0 {
			size += group.Minimum
			split = split || group.Count-group.Barred < group.Minimum
		}
	}
	return split && size > 1
}
