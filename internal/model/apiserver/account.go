package apiserver

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// What Kubernetes puts into every namespace.
const (
	DefaultAccount  = "default"
	RootCertificate = "kube-root-ca.crt"
)

const (
	tokenVolumePrefix = "kube-api-access-"
	tokenPath         = "/var/run/secrets/kubernetes.io/serviceaccount"
	tokenSeconds      = 3607
)

// mountToken gives a pod its account and that account's token, as the plugin ServiceAccount does.
func mountToken(pod *corev1.Pod, view *cluster.View) {
	spec := &pod.Spec
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, DefaultAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	if !ptr.Deref(spec.AutomountServiceAccountToken, accountMountsToken(pod, view)) {
		return
	}
	name := tokenVolumePrefix + generatedSuffix
	own := slices.IndexFunc(spec.Volumes, func(volume corev1.Volume) bool { return strings.HasPrefix(volume.Name, tokenVolumePrefix) })
	if own >= 0 {
		name = spec.Volumes[own].Name
	}
	mounted := false
	for container := range Containers(pod) {
		if !slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.MountPath == tokenPath }) {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, ReadOnly: true, MountPath: tokenPath})
			mounted = true
		}
	}
	if mounted && own < 0 {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: tokenVolume()}})
	}
}

// accountMountsToken can tell otherwise only of an input, since a cluster's accounts are known by name alone.
func accountMountsToken(pod *corev1.Pod, view *cluster.View) bool {
	account := view.Input(cluster.Ref{Kind: kinds.ServiceAccount, Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName})
	return account == nil || fieldpath.Get(account.Object, "automountServiceAccountToken") != false
}

func tokenVolume() *corev1.ProjectedVolumeSource {
	certificate := &corev1.ConfigMapProjection{Items: []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}}}
	certificate.Name = RootCertificate
	namespace := corev1.DownwardAPIVolumeFile{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}}
	return &corev1.ProjectedVolumeSource{
		DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(tokenSeconds))}},
			{ConfigMap: certificate},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{namespace}}},
		},
	}
}

// generatedSuffix stands for the five random characters at the end of a generated name.
const generatedSuffix = "xxxxx"
