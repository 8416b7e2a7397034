package ruletest

import (
	"slices"
	"strings"
)

// mild lists the rules that never deny or block. Faults holds them to that, and test/fixes has a case for every other rule.
var mild = map[string][]string{
	"admission": {
		"extended-resource-toleration",
	},
	"cluster-api": {
		"accelerator-label", "bad-bounds", "gpu-capacity", "ignored-group", "misplaced-bounds", "outside-bounds",
		"overrides-autoscaler", "scale-from-zero", "shrink", "size-owner", "template-node", "template-node-gap",
	},
	"fluid": {
		"alternative-requirements", "avoid-cache-nodes", "cache-affinity-cancelled", "datasets-in-use", "escaped", "file-prefetcher",
		"init-container-mount", "mount-propagation", "new-pod-differs", "no-cache-nodes", "opt-in", "origin", "require-fuse",
		"sched-label", "unconstrained-term",
	},
	"gang": {
		"shared-gpu",
	},
	"grove": {
		"clique-name-suffix", "derive", "failed-opt-out", "ignored-annotation", "label-not-annotation", "mnnvl", "mnnvl-claim",
		"mnnvl-without-gpu", "no-replicas", "overridden-request", "own-claim", "small-pods",
	},
	"input": {
		"apply", "duplicate", "empty-limit", "limit", "lossy-file", "near-miss", "not-checked", "placeholder", "unread", "unread-label",
	},
	"kuberay": {
		"autoscaled-replicas", "managed-by-handover", "managed-by-null", "second-cluster", "stale-pods",
	},
	"kueue": {
		"default-queue", "empty-request", "flavor-conflict", "flavor-defaults", "flavor-nodes", "flavor-pod-toleration",
		"flavor-taints", "flavor-topology", "hold", "ignored-label", "label-on-template", "multikueue", "pod-origin", "together",
	},
	"node": {
		"device-plugin", "lost-gpu", "out-of-service", "stock", "stranded",
	},
	"nvlink": {
		"claim-template",
	},
	"placement": {
		"devices", "one-node-volume", "partial", "preempted", "preempts", "reported", "state", "together", "unhealthy",
	},
	"policy": {
		"unmodelled-webhook",
	},
	"workload": {
		"dropped-field", "impossible-term", "job-defaults", "other-kind",
	},
}

// IsMild reports whether a rule never denies or blocks, unless --deny asks it to.
func IsMild(id string) bool {
	system, name, _ := strings.Cut(id, "/")
	return slices.Contains(mild[system], name)
}
