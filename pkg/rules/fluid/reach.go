package fluid

import (
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	webhookConfiguration = "fluid-pod-admission-webhook"
	defaultNamespace     = "fluid-system"

	disableVariable     = "DISABLE_INJECTION"
	sidecarModeVariable = "FUSE_SIDECAR_INJECTION_MODE"
	prefetcherVariable  = "FILE_PREFETCHER_IMAGE"
)

var reachReads = []rules.Read{
	{Kind: kinds.MutatingWebhooks, Fields: []string{"webhooks[*].name", "webhooks[*].objectSelector", "webhooks[*].namespaceSelector"}},
	{Kind: kinds.Namespace},
	{Kind: kinds.Deployment, Everywhere: true, Fields: []string{
		"spec.template.spec.containers[*].env[name=" + disableVariable + "]",
		"spec.template.spec.containers[*].env[name=" + sidecarModeVariable + "]",
		"spec.template.spec.containers[*].env[name=" + prefetcherVariable + "]",
	}},
	{Kind: kinds.Pod, Fields: []string{rules.AnnotationField(serverfulLabel), rules.AnnotationField(serverlessLabel)}},
}

// installation is what the cluster shows of how the webhook is set up.
type installation struct {
	namespace string
	entries   []entry
	container map[string]any
}

// entry is one of the webhook configuration's entries, each of which calls the same handler.
type entry struct{ objects, namespaces labels.Selector }

type installationKey struct{}

func installed(pass *rules.Pass) *installation {
	return rules.Memo(pass, installationKey{}, func() *installation {
		found := &installation{namespace: defaultNamespace, entries: readEntries(pass.Cluster)}
		if program, presence := findWebhook(pass.Cluster); presence == cluster.Found {
			found.namespace, found.container = program.Deployment.GetNamespace(), program.Fields
		}
		return found
	})
}

func (i *installation) env(name string) string {
	return fieldpath.String(i.container, "env["+name+"].value")
}

func readEntries(view *cluster.View) (entries []entry) {
	if object, presence := view.Get(cluster.Ref{Kind: kinds.MutatingWebhooks, Name: webhookConfiguration}); presence == cluster.Found {
		if configuration, ok := cluster.As[admissionv1.MutatingWebhookConfiguration](object); ok {
			for _, webhook := range configuration.Webhooks {
				entries = append(entries, entry{selector(webhook.ObjectSelector), selector(webhook.NamespaceSelector)})
			}
			return entries
		}
	}
	for _, label := range []string{serverlessLabel, serverfulLabel} {
		entries = append(entries, entry{labels.SelectorFromSet(labels.Set{label: "true"}), labels.Everything()})
	}
	return entries
}

func selector(written *metav1.LabelSelector) labels.Selector {
	if written == nil {
		return labels.Everything()
	}
	parsed, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// timesCalled counts the entries whose selectors match the pod.
func (c *call) timesCalled() (times int) {
	for _, entry := range c.installation.entries {
		if entry.objects.Matches(labels.Set(c.labels)) && c.namespaceMatches(entry.namespaces) {
			times++
		}
	}
	return times
}

func (c *call) namespaceMatches(selector labels.Selector) bool {
	if selector.Empty() {
		return true
	}
	own, known := c.pass.Cluster.NamespaceLabels(c.namespace)
	if !known {
		c.pass.Assume(fmt.Sprintf("Namespace %s is not in view, so it is taken to have no labels that Fluid's webhook selects on.", c.namespace))
	}
	return selector.Matches(labels.Set(own))
}

func (c *call) optedIn() bool {
	return c.labels[serverfulLabel] == "true" || c.labels[serverlessLabel] == "true"
}

func (c *call) serverless() bool {
	return c.labels[serverlessLabel] == "true" || c.labels[oldServerlessLabel] == "true"
}

// switchedOff says why the handler admits the pod untouched, if it does.
func (c *call) switchedOff() (why, field string) {
	if disabled, _ := strconv.ParseBool(c.installation.env(disableVariable)); disabled {
		return "its webhook runs with " + disableVariable, ""
	}
	switch {
	case c.labels[injectionLabel] == "false":
		return "it has the label " + injectionLabel + "=false", rules.LabelField(injectionLabel)
	case fieldpath.String(c.pod, rules.LabelField(doneLabel)) == "true":
		return "it has the label " + doneLabel + "=true", rules.LabelField(doneLabel)
	}
	return "", ""
}

func (c *call) leftAlone(why, field string) {
	c.decide(ruleOptIn, rules.Decision{Outcome: rules.Note, Field: field, Summary: "Fluid leaves the pod alone, because " + why + "."})
}

// podInGit names the place where a pod's labels are written.
func (c *call) podInGit() string {
	if author := c.pass.Author(); !strings.HasPrefix(author, kinds.Pod.Kind+" ") {
		return "the pod template of " + author
	}
	return "the pod"
}
