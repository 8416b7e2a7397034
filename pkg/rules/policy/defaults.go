package policy

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/image"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

type defaultedKey struct{}

// withDefaults returns an object, or nil, as a policy sees it. The Go type of a built-in kind also makes each quantity a string.
func withDefaults(pass *rules.Pass, written *unstructured.Unstructured) runtime.Object {
	if written == nil {
		return nil
	}
	kind := written.GroupVersionKind()
	if !isBuiltIn(kind.GroupKind()) {
		if d := definitionFor(pass, kind); d != nil && d.structural != nil {
			return &unstructured.Unstructured{Object: d.defaulted(written.Object)}
		}
	}
	typed, err := scheme.Scheme.New(kind)
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(written.Object, typed) != nil {
		return written
	}
	switch object := typed.(type) {
	case *corev1.Pod:
		return defaultPod(pass, object)
	case *corev1.Service:
		defaultService(&object.Spec)
	case *corev1.PersistentVolumeClaim:
		fill(&object.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	case *corev1.Namespace:
		metav1.SetMetaDataLabel(&object.ObjectMeta, corev1.LabelMetadataName, object.Name)
	case *corev1.Secret:
		defaultSecret(object)
	case *appsv1.Deployment:
		defaultDeployment(&object.Spec)
	case *appsv1.ReplicaSet:
		fill(&object.Spec.Replicas, 1)
		defaultPodSpec(&object.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		fill(&object.Spec.Replicas, 1)
		fill(&object.Spec.RevisionHistoryLimit, 10)
		object.Spec.PodManagementPolicy = cmp.Or(object.Spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
		object.Spec.UpdateStrategy.Type = cmp.Or(object.Spec.UpdateStrategy.Type, appsv1.RollingUpdateStatefulSetStrategyType)
		defaultPodSpec(&object.Spec.Template.Spec)
	case *appsv1.DaemonSet:
		fill(&object.Spec.RevisionHistoryLimit, 10)
		object.Spec.UpdateStrategy.Type = cmp.Or(object.Spec.UpdateStrategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
		defaultPodSpec(&object.Spec.Template.Spec)
	case *batchv1.Job:
		defaultJob(&object.Spec)
	case *batchv1.CronJob:
		fill(&object.Spec.Suspend, false)
		fill(&object.Spec.SuccessfulJobsHistoryLimit, 3)
		fill(&object.Spec.FailedJobsHistoryLimit, 1)
		object.Spec.ConcurrencyPolicy = cmp.Or(object.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
		defaultPodSpec(&object.Spec.JobTemplate.Spec.Template.Spec)
	}
	return typed
}

func fill[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}

func defaultPod(pass *rules.Pass, object *corev1.Pod) *corev1.Pod {
	pod := apiserver.Finish(object, pass.Cluster).Pod
	defaultPodSpec(&pod.Spec)
	pod.Spec.ServiceAccountName = cmp.Or(pod.Spec.ServiceAccountName, "default")
	fill(&pod.Spec.EnableServiceLinks, true)
	if pod.Spec.PriorityClassName == "" {
		fill(&pod.Spec.Priority, 0)
		fill(&pod.Spec.PreemptionPolicy, corev1.PreemptLowerPriority)
	}
	for i := len(object.Spec.Tolerations); i < len(pod.Spec.Tolerations); i++ {
		if added := &pod.Spec.Tolerations[i]; added.Key == corev1.TaintNodeNotReady || added.Key == corev1.TaintNodeUnreachable {
			fill(&added.TolerationSeconds, 300)
		}
	}
	return pod
}

func defaultService(spec *corev1.ServiceSpec) {
	spec.Type = cmp.Or(spec.Type, corev1.ServiceTypeClusterIP)
	spec.SessionAffinity = cmp.Or(spec.SessionAffinity, corev1.ServiceAffinityNone)
	for i := range spec.Ports {
		port := &spec.Ports[i]
		port.Protocol, port.TargetPort = cmp.Or(port.Protocol, corev1.ProtocolTCP), cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
	}
}

func defaultSecret(secret *corev1.Secret) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	secret.Type, secret.StringData = cmp.Or(secret.Type, corev1.SecretTypeOpaque), nil
}

func defaultDeployment(spec *appsv1.DeploymentSpec) {
	fill(&spec.Replicas, 1)
	fill(&spec.RevisionHistoryLimit, 10)
	fill(&spec.ProgressDeadlineSeconds, 600)
	if spec.Strategy.Type = cmp.Or(spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType); spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		fill(&spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		fill(&spec.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
		fill(&spec.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
	}
	defaultPodSpec(&spec.Template.Spec)
}

func defaultJob(spec *batchv1.JobSpec) {
	if spec.Parallelism == nil {
		fill(&spec.Completions, 1)
	}
	fill(&spec.Parallelism, 1)
	if spec.BackoffLimitPerIndex == nil {
		fill(&spec.BackoffLimit, 6)
	}
	fill(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	fill(&spec.Suspend, false)
	fill(&spec.ManualSelector, false)
	if spec.PodFailurePolicy != nil {
		fill(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	fill(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	defaultPodSpec(&spec.Template.Spec)
}

func defaultPodSpec(spec *corev1.PodSpec) {
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways)
	spec.DNSPolicy = cmp.Or(spec.DNSPolicy, corev1.DNSClusterFirst)
	spec.SchedulerName = cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
	fill(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	fill(&spec.SecurityContext, corev1.PodSecurityContext{})
	for _, volume := range spec.Volumes {
		switch {
		case volume.ConfigMap != nil:
			fill(&volume.ConfigMap.DefaultMode, corev1.ConfigMapVolumeSourceDefaultMode)
		case volume.Secret != nil:
			fill(&volume.Secret.DefaultMode, corev1.SecretVolumeSourceDefaultMode)
		case volume.HostPath != nil:
			fill(&volume.HostPath.Type, corev1.HostPathUnset)
		}
	}
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			defaultContainer(&containers[i])
		}
	}
}

func defaultContainer(container *corev1.Container) {
	pull := corev1.PullIfNotPresent
	if repository, tag := image.Split(container.Image); tag == "latest" || repository == container.Image {
		pull = corev1.PullAlways
	}
	container.ImagePullPolicy = cmp.Or(container.ImagePullPolicy, pull)
	container.TerminationMessagePath = cmp.Or(container.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	container.TerminationMessagePolicy = cmp.Or(container.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	for i := range container.Ports {
		container.Ports[i].Protocol = cmp.Or(container.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe, container.StartupProbe} {
		if probe != nil {
			defaultProbe(probe)
		}
	}
}

func defaultProbe(probe *corev1.Probe) {
	probe.TimeoutSeconds, probe.PeriodSeconds = cmp.Or(probe.TimeoutSeconds, 1), cmp.Or(probe.PeriodSeconds, 10)
	probe.SuccessThreshold, probe.FailureThreshold = cmp.Or(probe.SuccessThreshold, 1), cmp.Or(probe.FailureThreshold, 3)
	if get := probe.HTTPGet; get != nil {
		get.Path, get.Scheme = cmp.Or(get.Path, "/"), cmp.Or(get.Scheme, corev1.URISchemeHTTP)
	}
}
