package fixes

import "strings"

var rayCluster = "rayClusterSpec: {headGroupSpec: {rayStartParams: {}, template: {spec: {" + gpus(1) + "}}}}"

func rayJob(spec string) string {
	return object("ray.io/v1", "RayJob", inML, "spec: {entrypoint: run, "+rayCluster+", "+spec+"}")
}

var rayCronJob = object("ray.io/v1", "RayCronJob", inML, "spec: {schedule: '@daily', jobTemplate: {entrypoint: run, "+rayCluster+"}}")

func rayOperator(fields string) string {
	return object("apps/v1", "Deployment", "name: operator, namespace: ray", "spec: {template: {spec: {containers: [{name: c, image: 'kuberay/operator:v1.7.0', "+fields+"}]}}}")
}

var kuberay = map[string]fault{
	"kuberay/api-version": {input: rayCronJob, assume: "kuberay=v1.5.2", says: "to v1.6 or later", follow: install("kuberay=v1.7.0")},
	"kuberay/cron-job-gate": {
		input: rayCronJob, cluster: rayOperator("args: []"),
		says: "--feature-gates=RayCronJob=true", follow: inCluster("args: []", "args: ['--feature-gates=RayCronJob=true']"),
	},
	"kuberay/field-type":           {input: rayJob(`suspend: "false"`)},
	"kuberay/managed-by-immutable": {input: rayJob("managedBy: kueue.x-k8s.io/multikueue"), cluster: rayJob("managedBy: ray.io/kuberay-operator")},
	"kuberay/managed-by-unknown":   {input: rayJob("managedBy: ray.io/kuberay-operator"), assume: "kuberay=v1.2.2"},
	"kuberay/managed-by-value":     {input: rayJob("managedBy: kuberay-operator")},
	"kuberay/pods": {
		input: object("ray.io/v1", "RayCluster", inML, "spec: {headGroupSpec: {}}"),
		says:  "Add spec.headGroupSpec.template", follow: inInput("Spec: {}", "Spec: {template: {spec: {"+gpus(1)+"}}}"),
	},
	"kuberay/name-length": {
		input: strings.Replace(rayJob(""), "name: w,", "name: w.1,", 1), says: `write "-" for each dot`, follow: inInput("w.1", "w-1"),
	},
	"kuberay/refused":    {input: rayJob("ttlSecondsAfterFinished: 60")},
	"kuberay/reconciler": {input: rayJob("managedBy: kueue.x-k8s.io/multikueue")},
}
