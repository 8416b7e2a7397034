package placement

import (
	"regexp"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// knownMessages are the faults that the kubelet and the container runtime report for GPU pods, each with its fix.
// In a fix, NODE and AUTHOR stand for the pod's node and for the object in git.
var knownMessages = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{regexp.MustCompile(`no runtime for .* is configured|failed to find runtime handler`),
		"An administrator has to configure that runtime on NODE, as NVIDIA's container toolkit does. Or correct runtimeClassName in AUTHOR."},
	{regexp.MustCompile(`unsatisfied condition: cuda`), "Use an image with an older CUDA in AUTHOR, or have an administrator upgrade the driver of NODE."},
	{regexp.MustCompile(`nvidia-container-cli|unresolvable CDI devices`), "An administrator has to mend the GPU driver or the container toolkit of NODE."},
	{regexp.MustCompile(`executable file not found`), "Correct the command in AUTHOR, or use an image that has it."},
	{regexp.MustCompile(`maximum request size for shared resources`), "Ask for one share in AUTHOR: the device plugin gives a container no more."},
	{regexp.MustCompile(`Allocate failed`), "An administrator has to check the device plugin of NODE, which had no healthy device for it, as after a reboot."},
	{regexp.MustCompile(`low on resource: ephemeral-storage|ephemeral local storage usage exceeds|Usage of EmptyDir volume`),
		"Write large files to a persistent volume, or give AUTHOR more ephemeral storage."},
	{regexp.MustCompile(`low on resource: memory`), "Request in AUTHOR the memory that it really uses."},
	{regexp.MustCompile(`OOMKilled`), "Raise the memory limit in AUTHOR, or make it use less."},
	{regexp.MustCompile(`TopologyAffinityError`),
		"The kubelet of NODE wants a pod's CPUs and devices on one NUMA node. Ask for less in AUTHOR, or have an administrator relax its topology policy."},
	{regexp.MustCompile(`node shutdown|node is shutting down`), "NODE was shut down under it, as happens to spot machines. Run AUTHOR again."},
	{regexp.MustCompile(`registered DRA plugins|DRA driver \S+ is not registered|registered CSI drivers`),
		"An administrator has to get that driver's pod to run on NODE. Often its DaemonSet does not tolerate the taints of GPU nodes."},
	{regexp.MustCompile(`failed to setup network for sandbox|network is not ready`), "An administrator has to mend the network plugin on NODE, or give it more addresses if it has run out."},
	{regexp.MustCompile(`hostPath type check failed`), "NODE lacks that path. Remove the volume from AUTHOR, or select nodes that have it."},
	{regexp.MustCompile(`no space left on device`), "An administrator has to free disk space on NODE, or give it a larger disk."},
	{regexp.MustCompile(`(?i)(secret|configmap) "[^"]+" not found`), "Create it in the pod's namespace, or correct its name in AUTHOR; the kubelet tries again by itself."},
}

// fixFor returns the fix for a message of the kubelet, or "" if it is not a known one.
func (s *subject) fixFor(message string) string {
	for _, known := range knownMessages {
		if known.pattern.MatchString(message) {
			return strings.NewReplacer("NODE", s.pod.Spec.NodeName, "AUTHOR", s.source().name).Replace(known.fix)
		}
	}
	return ""
}

// pullFix is the fix for what events.PullFault has found, or for any other failure of a pull.
func (s *subject) pullFix(fault string) string {
	switch fault {
	case "":
		return "Correct the image or its pull secret in " + s.source().name + "."
	case "no space left on device":
		return s.fixFor(fault)
	case "no match for platform":
		return "Use an image that is built for the architecture of " + s.pod.Spec.NodeName + " in " + s.source().name + "."
	case "toomanyrequests", "429 Too Many Requests", "pull QPS exceeded":
		return "Pulls are being throttled, and the kubelet tries again. If that lasts, use a pull secret or a mirror."
	}
	return "An administrator has to check that " + s.pod.Spec.NodeName + " reaches and trusts the registry, and has time enough for a large image."
}

var runtimeFault = regexp.MustCompile(`nvidia-container-cli: [a-z ]+: (unsatisfied condition: cuda[>=\d.]+|[a-z :/]*[a-z])|unresolvable CDI devices|executable file not found`)

// startFault keeps the runtime's own words of why it could not start a container. The rest of
// such a message can quote the command, and that of any other end is the application's.
func startFault(reason, message string) string {
	if reason != "StartError" && reason != "ContainerCannotRun" {
		return ""
	}
	return runtimeFault.FindString(message)
}

var startFaultRead = rules.Read{Kind: kinds.Pod, Extract: func(pod map[string]any) (kept map[string]any) {
	for _, list := range []string{"status.containerStatuses", "status.initContainerStatuses"} {
		for i, status := range fieldpath.List(pod, list) {
			for _, end := range []string{"state.terminated", "lastState.terminated"} {
				ended := fieldpath.Get(status, end)
				fault := startFault(fieldpath.String(ended, "reason"), fieldpath.String(ended, "message"))
				if fault == "" {
					continue
				}
				if kept == nil {
					kept = map[string]any{}
				}
				kept[fieldpath.Index(list, i)+"."+end+".message"] = fault
			}
		}
	}
	return kept
}}
