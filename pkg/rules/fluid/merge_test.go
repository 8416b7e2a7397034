package fluid

import (
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/terms"
)

var keys, values = []string{"gpu", "zone", "cache"}, []string{"a", "b"}

func randomTerms(random *rand.Rand, leastExpressions int) (all []corev1.NodeSelectorTerm) {
	operators := []corev1.NodeSelectorOperator{corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist}
	for range 1 + random.IntN(3) {
		var term corev1.NodeSelectorTerm
		for range leastExpressions + random.IntN(3) {
			expression, i := terms.In(keys[random.IntN(len(keys))], values[random.IntN(len(values))]), random.IntN(len(operators))
			if expression.Operator = operators[i]; i > 1 {
				expression.Values = nil
			}
			term.MatchExpressions = append(term.MatchExpressions, expression)
		}
		if leastExpressions == 0 && random.IntN(4) == 0 {
			term.MatchFields = append(term.MatchFields, terms.In(metav1.ObjectNameField, values[random.IntN(len(values))]))
		}
		all = append(all, term)
	}
	return all
}

func randomNode(random *rand.Rand) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: values[random.IntN(len(values))], Labels: map[string]string{}}}
	for _, key := range keys {
		if i := random.IntN(len(values) + 1); i < len(values) {
			node.Labels[key] = values[i]
		}
	}
	return node
}

func TestTheCrossProductMatchesWhatBothSidesMatch(t *testing.T) {
	random, matched, escapes := rand.New(rand.NewPCG(5757, 1)), 0, 0
	for range 5000 {
		own, added, node := randomTerms(random, 0), randomTerms(random, 1), randomNode(random)
		if !slices.ContainsFunc(own, func(term corev1.NodeSelectorTerm) bool { return !terms.Empty(term) }) {
			continue
		}
		anyOf := func(all []corev1.NodeSelectorTerm) bool {
			return slices.ContainsFunc(all, func(term corev1.NodeSelectorTerm) bool { return matches(node, term) })
		}
		want := anyOf(own) && anyOf(added)
		if got := anyOf(crossProduct(own, added)); got != want {
			t.Fatalf("node %s %v: merged terms match = %v, want %v\nown   %v\nadded %v", node.Name, node.Labels, got, want, own, added)
		}
		if want {
			matched++
		} else if anyOf(extendFirst(own, added)) {
			escapes++
		}
	}
	if matched < 200 || escapes < 200 {
		t.Errorf("only %d matches, and %d escapes from the older merge: the inputs do not tell the two apart", matched, escapes)
	}
}
