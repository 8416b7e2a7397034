package workloads

import (
	"math"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

func replicaSetPods(object *unstructured.Unstructured) []PodSet {
	count := Size(object.Object, "spec.replicas", 1)
	return At(object, PodSet{Name: MainSet, Path: "spec.template", Count: count})
}

func deploymentPods(object *unstructured.Unstructured) []PodSet {
	sets := replicaSetPods(object)
	for i := range sets {
		sets[i].Member = Alike(map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: Generated(Name(object))})
	}
	return sets
}

func statefulSetPods(object *unstructured.Unstructured) []PodSet {
	claims := claimTemplates(fieldpath.List(object.Object, "spec.volumeClaimTemplates"))
	name, first := Name(object), Size(object.Object, "spec.ordinals.start", 0)
	member := func(_, index int64) Member {
		ordinal := strconv.FormatInt(first+index, 10)
		pod := name + "-" + ordinal
		return Member{Claims: claimNames(claims, pod), Labels: map[string]string{
			appsv1.StatefulSetPodNameLabel: pod, appsv1.PodIndexLabel: ordinal, appsv1.ControllerRevisionHashLabelKey: Generated(name),
		}}
	}
	return At(object, PodSet{
		Name: MainSet, Path: "spec.template", Count: Size(object.Object, "spec.replicas", 1), Member: member, Claims: claims,
		Ordered: fieldpath.String(object.Object, "spec.podManagementPolicy") != string(appsv1.ParallelPodManagement),
	})
}

func daemonSetPods(object *unstructured.Unstructured) []PodSet {
	return At(object, PodSet{Name: MainSet, Path: "spec.template", Count: UnknownCount, Complete: withDaemonTolerations})
}

// withDaemonTolerations keeps a daemon on a node that is unwell or cordoned.
func withDaemonTolerations(pod map[string]any) map[string]any {
	var added []any
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			added = append(added, map[string]any{"key": key, "operator": string(corev1.TolerationOpExists), "effect": string(effect)})
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if fieldpath.Bool(pod, "spec.hostNetwork") {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return withItems(pod, "spec.tolerations", added...)
}

func jobFields(spec string) []string {
	return []string{spec + ".parallelism", spec + ".completions", spec + ".completionMode", spec + ".manualSelector"}
}

// jobSize is the number of pods that a Job has at once.
func jobSize(spec any) int64 {
	return min(Size(spec, "parallelism", 1), Size(spec, "completions", math.MaxInt32))
}

// jobLabels are what the API server and the Job controller put on a Job's pod.
func jobLabels(name string, spec any, index int64) map[string]string {
	added := map[string]string{}
	if !fieldpath.Bool(spec, "manualSelector") {
		uid := Generated(name)
		added = map[string]string{"job-name": name, batchv1.JobNameLabel: name, "controller-uid": uid, batchv1.ControllerUidLabel: uid}
	}
	if fieldpath.String(spec, "completionMode") == string(batchv1.IndexedCompletion) {
		added[batchv1.JobCompletionIndexAnnotation] = strconv.FormatInt(index, 10)
	}
	return added
}

func podsOfJob(object *unstructured.Unstructured, name, path string) []PodSet {
	spec := fieldpath.Get(object.Object, path)
	member := func(_, index int64) Member { return Member{Labels: jobLabels(name, spec, index)} }
	return At(object, PodSet{Name: MainSet, Path: path + ".template", Count: jobSize(spec), Member: member})
}

func jobPods(object *unstructured.Unstructured) []PodSet {
	return podsOfJob(object, Name(object), "spec")
}

// cronJobPods names the Job as its controller does, with eight digits for the minute.
func cronJobPods(object *unstructured.Unstructured) []PodSet {
	return podsOfJob(object, Name(object)+"-00000000", "spec.jobTemplate.spec")
}
