package placement

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/apiserver"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/words"
)

const (
	limitRangerAnnotation = "kubernetes.io/limit-ranger"
	someWebhook           = "an unidentified webhook"
)

// origin is who set a constraint.
type origin struct {
	by string
	// own is set if the author wrote it.
	own      bool
	addition *rules.Addition
	// meaning stands in a sentence for the constraint and its origin. Plain says that the origin goes without saying.
	meaning string
	plain   bool
}

// source is the object in git in which a pod is described.
type source struct {
	object, old *unstructured.Unstructured
	name        string
	// template is the path of the pod in a result of the object.
	template string
	// field maps a path in the pod to one in the object.
	field func(string) (string, bool)
	// madeFrom is the template that a stored pod was made from, if that is in view.
	madeFrom map[string]any
	// outdated says that the pod comes from an earlier template than its owner has today.
	outdated bool
	// exists is set if the cluster has the object.
	exists bool
}

func (s *subject) source() *source {
	if s.authored != nil {
		return s.authored
	}
	root := s.Root()
	s.authored = &source{name: s.Author(), object: s.Object, exists: root.Operation != rules.Create, field: s.RootField}
	if !s.stored {
		s.authored.object, s.authored.old, s.authored.template = &unstructured.Unstructured{Object: root.Result.Before}, root.Old, s.Result.Template
	} else if templates := s.OwnerTemplates(); len(templates) > 0 {
		last := templates[len(templates)-1]
		within := &rules.Pass{Parent: &rules.Pass{}, From: rules.Derived{Paths: last.Paths()}}
		s.authored.object, s.authored.template, s.authored.field, s.authored.madeFrom = last.Owner, last.Path, within.RootField, templates[0].Template
		if s.Revision() == rules.EarlierRevision {
			s.authored.outdated, s.authored.madeFrom = true, nil
		}
	} else if owner, owned := cluster.OwnerOf(s.Object); owned {
		s.authored.name, s.authored.field = owner.Kind.Kind+" "+owner.Name, func(string) (string, bool) { return "", false }
	}
	if root.Operation == rules.Stored {
		s.authored.old = s.authored.object
	}
	return s.authored
}

// get returns what the author wrote at a path of the pod.
func (o *source) get(field string) any {
	if mapped, exact := o.field(field); exact {
		return fieldpath.Get(o.object.Object, mapped)
	}
	return nil
}

// fromTemplate returns what admission, webhooks aside, makes of the template that a stored pod came from.
func (s *subject) fromTemplate() *apiserver.Finished {
	if template := s.source().madeFrom; s.written == nil && template != nil {
		pod, _ := cluster.As[corev1.Pod](&unstructured.Unstructured{Object: template})
		pod.Namespace = s.pod.Namespace
		s.written = s.Finish(pod)
	}
	return s.written
}

func (s *subject) originOf(constraint scheduler.Constraint) origin {
	switch c := constraint.(type) {
	case *scheduler.Taint:
		return origin{by: "the nodes", plain: true}
	case *scheduler.Repelled:
		return origin{by: "other pods", plain: true}
	case *scheduler.Reach:
		return origin{by: words.Short(c.Object)}
	case *scheduler.SoleUser:
		return origin{by: words.Short(c.Claim)}
	case *scheduler.NewVolumes:
		return origin{by: words.Short(c.Class)}
	case *scheduler.Devices:
		return s.devicesOrigin(c)
	case *scheduler.Unusable:
		if c.Object.Name != "" {
			return origin{by: words.Short(c.Object)}
		}
	case *scheduler.Resource:
		return s.requestOrigin(c.Need.Resource)
	case *scheduler.Label:
		return s.requirementOrigin(c)
	case *scheduler.Terms:
		return s.alternativesOrigin(c)
	case *scheduler.Affinity:
		return s.termOrigin(c.PodTerm, "a node in the "+c.TopologyKey+" of its own group")
	case *scheduler.AntiAffinity:
		return s.termOrigin(c.PodTerm, "is in a "+c.TopologyKey+" that another group has")
	}
	return s.byAuthor()
}

func (s *subject) devicesOrigin(c *scheduler.Devices) origin {
	for _, addition := range s.Result.Additions {
		if addition.Part == rules.ResourceClaim && len(c.Requests) == 1 {
			return added(addition)
		}
	}
	if served := c.Requests[0].Resource; served != "" {
		return s.requestOrigin(served)
	}
	return origin{by: words.Short(c.Requests[0].Source()), plain: true}
}

// termOrigin tells the terms of an exclusive topology from the author's.
func (s *subject) termOrigin(term scheduler.PodTerm, meaning string) origin {
	set := s.From.Set
	if templates := s.OwnerTemplates(); len(templates) > 0 {
		set = &templates[len(templates)-1].PodSet
	}
	requirements, _ := term.Selector.Requirements()
	if set == nil || set.Exclusive == nil || len(requirements) == 0 || requirements[0].Key() != set.Exclusive.Label {
		return s.byAuthor()
	}
	return origin{by: "the exclusive topology of " + s.source().name, meaning: meaning + " (exclusive topology)"}
}

func (s *subject) byAuthor() origin {
	if s.source().outdated {
		return origin{by: "an earlier template of " + s.source().name, own: true}
	}
	return origin{by: s.source().name, own: true}
}

func added(addition rules.Addition) origin {
	from := origin{by: addition.By, addition: &addition, meaning: addition.Meaning}
	if addition.Probably {
		from.by = "probably " + addition.By
	}
	return from
}

func (s *subject) requestOrigin(name corev1.ResourceName) origin {
	if name == corev1.ResourcePods {
		return origin{by: "the nodes", plain: true}
	}
	finished := s.Finished()
	if s.stored {
		finished = s.fromTemplate()
	}
	switch {
	case finished == nil && strings.Contains(s.pod.Annotations[limitRangerAnnotation], string(name)):
		return origin{by: "probably a LimitRange"}
	case finished == nil:
		return s.byAuthor()
	case finished.Defaulted[name] != "":
		return origin{by: "LimitRange " + finished.Defaulted[name]}
	}
	requested, overhead := scheduler.AmountsOf(scheduler.Requests(finished.Pod)).Of(name), scheduler.AmountsOf(finished.Pod.Spec.Overhead).Of(name)
	switch {
	case requested == 0 && s.pod.Annotations[limitRangerAnnotation] != "":
		return origin{by: "probably a LimitRange"}
	case requested == 0:
		return origin{by: "probably " + someWebhook}
	case overhead > 0 && finished.RuntimeClass != nil:
		return origin{by: s.source().name + " and RuntimeClass " + finished.RuntimeClass.Name, own: requested > overhead}
	}
	return s.byAuthor()
}

func (s *subject) requirementOrigin(c *scheduler.Label) origin {
	if addition, found := s.Result.AdditionOf(c.NodeSelectorRequirement); found {
		return added(addition)
	}
	template, field := s.Result.After(), "nodeSelector"
	if s.stored {
		template = s.source().madeFrom
	}
	written := fieldpath.Strings(template, "spec.nodeSelector")[c.Key] == strings.Join(c.Values, "") && template != nil
	if c.InAffinity {
		written, field = hasExpression(terms.Read(fieldpath.Get(template, rules.RequiredTermsField)), c.NodeSelectorRequirement), "affinity"
	}
	if written {
		return s.byAuthor()
	}
	class, ref, presence := apiserver.RuntimeClassOf(s.pod, s.Cluster)
	switch {
	case !c.InAffinity && class != nil && class.Scheduling != nil && class.Scheduling.NodeSelector[c.Key] == c.Values[0]:
		return origin{by: ref.String()}
	case !c.InAffinity && presence == cluster.Unknown && template != nil:
		return origin{by: "probably " + ref.String()}
	case s.unowned(field):
		return origin{by: someWebhook}
	case template != nil:
		return origin{by: s.strangerToTemplate()}
	case s.source().outdated:
		return s.byAuthor()
	}
	return origin{by: "probably " + s.source().name, own: true}
}

func hasExpression(all []corev1.NodeSelectorTerm, wanted corev1.NodeSelectorRequirement) bool {
	return slices.ContainsFunc(all, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool { return terms.Equal(e, wanted) })
	})
}

// unowned reports whether no field manager owns a field of the pod's spec, which means that admission added it.
func (s *subject) unowned(field string) bool {
	managers := fieldpath.List(s.Object.Object, "metadata.managedFields")
	return len(managers) > 0 && !slices.ContainsFunc(managers, func(entry any) bool { return fieldpath.Get(entry, "fieldsV1.f:spec.f:"+field) != nil })
}

func (s *subject) alternativesOrigin(c *scheduler.Terms) origin {
	if owner, _ := cluster.OwnerOf(s.Object); owner.Kind == kinds.DaemonSet {
		return origin{by: "the DaemonSet controller"}
	}
	for _, term := range c.Alternatives {
		for _, expression := range term.MatchExpressions {
			if addition, found := s.Result.AdditionOf(expression); found {
				from := added(addition)
				from.by, from.own, from.meaning = s.source().name+" and "+from.by, true, ""
				return from
			}
		}
	}
	if template := s.source().madeFrom; template != nil && fieldpath.Get(template, rules.RequiredTermsField) == nil {
		return origin{by: s.strangerToTemplate()}
	}
	return s.byAuthor()
}

// strangerToTemplate names who set what a stored pod has, and its template has not.
func (s *subject) strangerToTemplate() string {
	// Only these keep the template that their pods were made from.
	owner, _ := cluster.OwnerOf(s.Object)
	if !s.stored || owner.Kind == kinds.ReplicaSet || owner.Kind == kinds.ReplicationController || owner.Kind == kinds.Job || s.Revision() == rules.CurrentRevision {
		return someWebhook
	}
	return "an earlier template or " + someWebhook
}
