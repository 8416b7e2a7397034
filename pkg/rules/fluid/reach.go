package fluid

import (
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/phrase"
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
		if operator, presence := findWebhook(pass.Cluster); presence == cluster.Found {
			found.namespace, found.container = operator.Deployment.GetNamespace(), operator.Container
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

// explainNoCall speaks only for a pod that looks as if it were meant for Fluid.
func (c *call) explainNoCall() {
	if c.optedIn() {
		c.leftAlone("the selectors of the installed configuration "+webhookConfiguration+" exclude it or its namespace", "")
		return
	}
	var signs []string
	for _, mount := range c.visibleDatasets() {
		signs = append(signs, "mounts dataset "+mount)
	}
	for _, label := range c.schedLabels() {
		signs = append(signs, "has the label "+label)
	}
	miss, field := c.missedOptIn()
	if len(signs) == 0 && miss == "" {
		return
	}
	if why, field := c.switchedOff(); why != "" {
		c.leftAlone(why, field)
		return
	}
	if c.labels[serverfulLabel] == "false" || c.labels[serverlessLabel] == "false" {
		c.leftAlone(`its opt-in label is "false"`, "metadata.labels")
		return
	}
	summary := "Fluid leaves the pod alone, because it lacks the label " + serverfulLabel + "=true."
	if len(signs) > 0 {
		summary += " It " + phrase.And(signs) + ", but gets no cache affinity and no mount propagation."
	}
	c.decide(ruleOptIn, rules.Decision{
		Outcome: rules.Warn, Field: field, Summary: summary + miss,
		Fix:   fmt.Sprintf(`Add the label %s: "true" to %s.`, serverfulLabel, c.podInGit()),
		Edits: []rules.Edit{{Field: rules.LabelField(serverfulLabel), Value: "true"}},
	})
}

// missedOptIn finds an attempt to opt in that does not work.
func (c *call) missedOptIn() (sentence, field string) {
	for _, label := range []string{serverfulLabel, serverlessLabel} {
		if value, present := c.labels[label]; present && value != "false" {
			return fmt.Sprintf(` The value must be exactly "true", not %q.`, value), rules.LabelField(label)
		}
		if fieldpath.Map(c.pod, "metadata.annotations")[label] != nil {
			return " An annotation does not opt in.", rules.AnnotationField(label)
		}
		if parent := c.pass.Parent; parent != nil && parent.Kind != kinds.Pod {
			if value, _ := parent.Label(label); value == "true" && c.labels[label] == "" {
				return fmt.Sprintf(" The label on the %s itself does not reach its pods.", parent.Kind.Kind), "metadata.labels"
			}
		}
	}
	if c.labels[oldServerlessLabel] == "true" {
		return " The older label " + oldServerlessLabel + " does not reach the webhook by itself.", rules.LabelField(oldServerlessLabel)
	}
	return "", "metadata.labels"
}

// podInGit names the place where a pod's labels are written.
func (c *call) podInGit() string {
	if author := c.pass.Author(); !strings.HasPrefix(author, kinds.Pod.Kind+" ") {
		return "the pod template of " + author
	}
	return "the pod"
}
