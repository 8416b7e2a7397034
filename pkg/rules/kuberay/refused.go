package kuberay

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/workloads"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	nameRule       = "kuberay/name-length"
	redisVariable  = "RAY_REDIS_ADDRESS"
	v2Variable     = "RAY_enable_autoscaler_v2"
	faultTolerance = "ray.io/ft-enabled"
	headEnv        = ".headGroupSpec.template.spec.containers[0].env"
	sidecarMode    = "SidecarMode"
	jobMode        = "K8sJobMode"
)

// resourceParams are the start parameters that a group's resources take the place of.
var resourceParams = []string{"num-cpus", "num-gpus", "memory", "resources"}

var refused = rules.Rule{
	ID: "kuberay/refused", Stage: rules.Derive, Kinds: allKinds, Reads: refusalReads(), Run: refusals,
	Doc: "The operator checks much only after admission, and makes no pod for an object that fails: minReplicas above maxReplicas, " +
		"resources that are given twice, options that the autoscaler or the submission mode does not allow. " +
		"The checks are those of v1.7. Where an earlier release may lack one, it is a warning.",
	Also: []rules.Topic{{
		ID:  nameRule,
		Doc: "The operator checks a name only after admission. It has no dot, starts with a letter, and has at most 47 characters, or 53 for a RayCluster.",
	}},
}

func refusalReads() (reads []rules.Read) {
	for _, kind := range allKinds {
		l := layouts[kind]
		fields := []string{
			rules.AnnotationField(faultTolerance), l.cluster + ".autoscalerOptions.version", l.cluster + ".workerGroupSpecs[*].idleTimeoutSeconds",
			l.own + ".shutdownAfterJobFinishes", l.own + ".ttlSecondsAfterFinished", l.own + ".submitterConfig",
			l.cluster + headEnv + "[name=" + redisVariable + "].name", l.cluster + headEnv + "[name=" + v2Variable + "].name", l.cluster + headEnv + "[name=" + v2Variable + "].value",
		}
		for _, group := range []string{l.cluster + ".headGroupSpec", l.cluster + ".workerGroupSpecs[*]"} {
			fields = append(fields, group+".resources", group+".rayStartParams.labels")
			for _, param := range resourceParams {
				fields = append(fields, group+".rayStartParams."+param)
			}
		}
		reads = append(reads, rules.Read{Kind: kind, Fields: fields})
	}
	return reads
}

// review collects what the operator finds wrong with one object.
type review struct {
	*rules.Pass
	layout
	decisions []rules.Decision
}

type refusalsKey struct{}

func refusals(pass *rules.Pass) []rules.Decision {
	return rules.Once(pass, refusalsKey{}, func() []rules.Decision {
		r := &review{Pass: pass, layout: layouts[pass.Kind]}
		// What a snapshot does not hold could excuse the object.
		if pass.Operation == rules.Stored && !pass.Cluster.Holds(cluster.RefOf(pass.Object), r.cluster+".autoscalerOptions.version") {
			return nil
		}
		r.checkName()
		r.checkCluster()
		if r.submits {
			r.checkJob()
		}
		return r.decisions
	})
}

// refuse records a fault that releases with the trait are known to refuse.
func (r *review) refuse(known *rules.Trait, field, cause, fix string, edits ...rules.Edit) {
	decision := rules.Decision{
		Outcome: rules.Block, Leads: len(r.decisions) == 0, Field: field, Fix: fix, Edits: edits,
		Headline: "is admitted, but KubeRay refuses it: " + cause,
		Summary:  phrase.Capital(cause) + ". The operator makes no pod for it, and tells why in a Warning event.",
	}
	if field == "metadata.name" {
		decision.Rule = nameRule
	}
	if !r.Has(known) {
		decision.Outcome, decision.Leads, decision.Headline = rules.Warn, false, "may be refused by KubeRay: "+cause
		decision.Summary = fmt.Sprintf("%s. KubeRay %s makes no pod for such an object, and an earlier release may do the same.", phrase.Capital(cause), known.From)
	}
	r.decisions = append(r.decisions, decision)
}

func (r *review) remove(known *rules.Trait, field, cause string) {
	r.refuse(known, field, cause, "Remove "+field+".", rules.Edit{Field: field})
}

func (r *review) checkName() {
	switch name := r.DerivedName(); {
	case r.longestName == 0:
	case len(name) > r.longestName:
		r.refuse(checksBasics, "metadata.name", fmt.Sprintf("its name has %d characters, and at most %d are allowed", len(name), r.longestName),
			fmt.Sprintf("Shorten the name to %d characters.", r.longestName))
	case len(validation.IsDNS1035Label(name)) > 0:
		r.refuse(checksBasics, "metadata.name", "its name has a dot or starts with a digit", `Start the name with a letter, and write "-" for each dot.`)
	}
}

func (r *review) checkCluster() {
	r.checkGroup(r.cluster+".headGroupSpec", "the head")
	for i, workers := range fieldpath.List(r.Object.Object, r.cluster+".workerGroupSpecs") {
		field, name := fieldpath.Index(r.cluster+".workerGroupSpecs", i), "group "+fieldpath.String(workers, "groupName")
		r.checkGroup(field, name)
		r.checkWorkers(field, name)
	}
	redis := fieldpath.Key(r.cluster+headEnv, redisVariable)
	if enabled, _ := r.Annotation(faultTolerance); r.Get(redis) != nil && !strings.EqualFold(enabled, "true") {
		r.refuse(checksBasics, redis, "the head has "+redisVariable+", but fault tolerance is off",
			"Remove the variable, and give the address in gcsFaultToleranceOptions if Ray is to use Redis.", rules.Edit{Field: redis})
	}
}

func (r *review) autoscales() bool { return r.Get(r.cluster+".enableInTreeAutoscaling") == true }

func (r *review) checkGroup(group, name string) {
	params := fieldpath.Strings(r.Object.Object, group+".rayStartParams")
	if _, present := params["labels"]; present {
		field := group + ".rayStartParams.labels"
		r.refuse(checksGroups, field, name+" has labels among its rayStartParams", "Move them to "+group+".labels.", rules.Edit{Field: field})
	}
	for _, param := range slices.Sorted(maps.Keys(params)) {
		if slices.Contains(resourceParams, param) && len(fieldpath.Map(r.Object.Object, group+".resources")) > 0 {
			r.remove(checksGroups, group+".rayStartParams."+param, name+" has both resources and the start parameter "+param)
		}
	}
	if r.autoscales() && r.Get(r.cluster+".autoscalerOptions.version") == "v2" {
		r.needNoRestart(checksBasics, group, name, "autoscaler v2")
	}
}

func (r *review) needNoRestart(known *rules.Trait, group, name, by string) {
	field := group + ".template.spec.restartPolicy"
	if policy := fieldpath.String(r.Object.Object, field); policy != "" && policy != "Never" {
		r.refuse(known, field, fmt.Sprintf("%s has restartPolicy %s, and %s needs Never", name, policy, by), "Write restartPolicy: Never.", rules.Edit{Field: field, Value: "Never"})
	}
}

func (r *review) checkWorkers(group, name string) {
	workers, minimum := r.Get(group), group+".minReplicas"
	switch least, most := fieldpath.IntOr(workers, "minReplicas", 0), fieldpath.IntOr(workers, "maxReplicas", math.MaxInt32); {
	case least < 0:
		r.remove(checksGroups, minimum, name+" has a negative minReplicas")
	case least > most:
		r.refuse(checksGroups, minimum, fmt.Sprintf("%s has minReplicas %d, above its maxReplicas %d", name, least, most),
			"Lower minReplicas, or raise maxReplicas.", rules.Edit{Field: minimum, Value: workloads.Size(workers, "maxReplicas", 0)})
	}
	if r.autoscales() && fieldpath.Bool(workers, "suspend") {
		r.remove(checksBasics, group+".suspend", name+" is suspended while autoscaling is on")
	}
	byVariable := fieldpath.String(r.Object.Object, fieldpath.Key(r.cluster+headEnv, v2Variable)+".value")
	isV2 := r.Get(r.cluster+".autoscalerOptions.version") == "v2" || byVariable == "1" || byVariable == "true"
	if field := group + ".idleTimeoutSeconds"; r.Get(field) != nil && !isV2 {
		r.refuse(checksGroups, field, name+" has idleTimeoutSeconds, which needs autoscaler v2", "Remove it, or set autoscalerOptions.version to v2.", rules.Edit{Field: field})
	}
}

func (r *review) checkJob() {
	shutdown := r.own + ".shutdownAfterJobFinishes"
	needShutdown := func(field, cause string) {
		r.refuse(checksBasics, field, cause+" without shutdownAfterJobFinishes", "Set "+shutdown+" to true.", rules.Edit{Field: shutdown, Value: true})
	}
	switch ttl := r.own + ".ttlSecondsAfterFinished"; {
	case r.Get(shutdown) == true:
	// A queue has its own word on a job that it suspends.
	case r.Get(r.own+".suspend") == true && r.Result.Queue == nil:
		needShutdown(r.own+".suspend", "it is suspended")
	case workloads.Size(r.Object.Object, ttl, 0) > 0:
		needShutdown(ttl, "it has ttlSecondsAfterFinished")
	}
	if r.Get(r.own+".submissionMode") != sidecarMode {
		return
	}
	if r.usesExistingCluster(r.Object) {
		field := r.own + ".submissionMode"
		r.refuse(checksGroups, field, sidecarMode+" does not allow a clusterSelector", "Remove "+field+".", rules.Edit{Field: field})
	}
	for _, field := range []string{"submitterPodTemplate", "submitterConfig"} {
		if r.Get(r.own+"."+field) != nil {
			r.remove(checksGroups, r.own+"."+field, sidecarMode+" does not allow a "+field)
		}
	}
	r.needNoRestart(checksGroups, r.cluster+".headGroupSpec", "the head", sidecarMode)
}
