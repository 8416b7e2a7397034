package dryrun

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// bookkeeping is what every write changes.
var bookkeeping = []string{
	"status", "metadata.name", "metadata.generateName", "metadata.uid", "metadata.resourceVersion", "metadata.generation",
	"metadata.creationTimestamp", "metadata.managedFields",
}

// builtInAdditions are the keys that the API server's own admission fills in, and the defaults
// inside values that are owned whole. Managed fields cannot tell these from a webhook's work.
var builtInAdditions = strings.Fields(`
	serviceAccount serviceAccountName imagePullSecrets priority preemptionPolicy overhead storageClassName
	selector controller-uid job-name batch.kubernetes.io/controller-uid batch.kubernetes.io/job-name
	clusterIP clusterIPs ipFamilies ipFamilyPolicy nodePort apiVersion kind divisor volumeMode phase scope expirationSeconds
	kubernetes.io/limit-ranger deprecated.daemonset.template.generation`)

// withoutDefaults makes a prediction and the server's answer comparable. The answer's managed fields
// tell the two kinds of addition apart: a default belongs to whoever wrote the object, and what admission adds to nobody.
func withoutDefaults(predicted, answered map[string]any) (ours, theirs map[string]any) {
	var owners ownership
	for _, manager := range fieldpath.List(answered, "metadata.managedFields") {
		owners = append(owners, fieldpath.Map(manager, "fieldsV1"))
	}
	for _, field := range bookkeeping {
		predicted, answered = fieldpath.With(predicted, field, nil), fieldpath.With(answered, field, nil)
	}
	c := comparison{limitRanged: fieldpath.Get(answered, "metadata.annotations[kubernetes.io/limit-ranger]") != nil}
	return c.maps(predicted, answered, owners)
}

// ownership holds, for one place in an object, the set of each manager that has something there.
type ownership []map[string]any

func (o ownership) below(matches func(key string) bool) (children ownership) {
	for _, set := range o {
		for key, child := range set {
			if matches(key) {
				children = append(children, fieldpath.Map(child, ""))
			}
		}
	}
	return children
}

func (o ownership) item(item any) ownership {
	return o.below(func(key string) bool {
		var identity map[string]any
		encoded, keyed := strings.CutPrefix(key, "k:")
		if !keyed || json.Unmarshal([]byte(encoded), &identity) != nil {
			return false
		}
		for name, value := range identity {
			if !reflect.DeepEqual(fieldpath.Map(item, "")[name], value) {
				return false
			}
		}
		return true
	})
}

type comparison struct{ limitRanged bool }

func (c comparison) values(predicted, answered any, owners ownership) (ours, theirs any) {
	switch answer := answered.(type) {
	case map[string]any:
		if own, same := predicted.(map[string]any); same || predicted == nil {
			return c.maps(own, answer, owners)
		}
	case []any:
		if own, same := predicted.([]any); same {
			return c.lists(own, answer, owners)
		} else if predicted == nil && len(owners) == 0 {
			return c.lists(nil, answer, nil)
		}
	}
	switch {
	case isZero(predicted) && len(owners) > 0:
		return nil, nil
	case sameQuantity(predicted, answered):
		return predicted, predicted
	}
	return predicted, answered
}

func (c comparison) maps(predicted, answered map[string]any, owners ownership) (ours, theirs map[string]any) {
	ours, theirs = map[string]any{}, map[string]any{}
	for key, value := range predicted {
		if _, kept := answered[key]; !kept && !isZero(value) {
			ours[key] = value
		}
	}
	for key, value := range answered {
		if predicted[key] == nil && slices.Contains(builtInAdditions, key) || (c.limitRanged && key == "resources") {
			continue
		}
		own, other := c.values(predicted[key], value, owners.below(func(owned string) bool { return owned == "f:"+key }))
		if !isZero(own) {
			ours[key] = own
		}
		if !isZero(other) {
			theirs[key] = other
		}
	}
	return ours, theirs
}

func (c comparison) lists(predicted, answered []any, owners ownership) (ours, theirs []any) {
	predicted, answered = slices.DeleteFunc(slices.Clone(predicted), builtInItem), slices.DeleteFunc(slices.Clone(answered), builtInItem)
	ours, paired := slices.Clone(predicted), make([]bool, len(predicted))
	for _, item := range answered {
		// An item pairs with the next one of its name, or without a name with the next one.
		i := 0
		for i < len(predicted) && (paired[i] || fieldpath.String(predicted[i], "name") != fieldpath.String(item, "name")) {
			i++
		}
		if i < len(predicted) {
			paired[i] = true
			ours[i], item = c.values(predicted[i], item, owners.item(item))
		}
		theirs = append(theirs, item)
	}
	return ours, theirs
}

// builtInItem recognises the service account's token, the default tolerations and the server's own finalizers.
func builtInItem(item any) bool {
	key, text := fieldpath.String(item, "key"), fieldpath.String(item, "")
	return strings.HasPrefix(fieldpath.String(item, "name"), "kube-api-access-") || text == "kubernetes" || strings.HasPrefix(text, "kubernetes.io/") ||
		key == "node.kubernetes.io/not-ready" || key == "node.kubernetes.io/unreachable"
}

// isZero reports whether the server would leave a value out.
func isZero(value any) bool {
	if value == nil {
		return true
	}
	v := reflect.ValueOf(value)
	return v.IsZero() || ((v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0)
}

func sameQuantity(a, b any) bool {
	// The server rewrites a quantity as a string, and leaves other numbers alone.
	text, rewritten := b.(string)
	if !rewritten || len(text) > 32 {
		return false
	}
	written, err := resource.ParseQuantity(fmt.Sprint(a))
	return err == nil && written.String() == text
}
