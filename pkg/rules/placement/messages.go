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
