package cluster

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Doubt says why an input cannot be relied on. The zero value is no doubt.
type Doubt struct {
	// Why completes a sentence about the object, and Fix is a whole one.
	Why, Fix string
}

// definedTwice is the doubt when two inputs of one name differ: which one counts would depend on their order.
var definedTwice = Doubt{Why: "is defined twice in the input, differently"}

func (i *input) doubted() bool { return i.doubt != Doubt{} }

// Neighbours are further inputs, which a view takes in only as it is asked for them.
// With a view for each folder of a repository, taking in all would cost the square of its size.
type Neighbours interface {
	// Find returns the input of that name, or nil.
	Find(Ref) (*unstructured.Unstructured, Doubt)
	// Candidates names the inputs that may match a query.
	Candidates(Query) []Ref
	// HasGroup reports whether an input belongs to an API group.
	HasGroup(group string) bool
}

// Borrow adds inputs behind the view's own. Call it before any lookup.
func (v *View) Borrow(neighbours Neighbours) { v.neighbours = neighbours }

// Doubt makes the lookups of an input unknown. Call it before any lookup.
func (v *View) Doubt(ref Ref, doubt Doubt) {
	if entry := v.inputs[ref.Kind][ref]; entry != nil && !entry.doubted() {
		entry.doubt = doubt
	}
}

type borrowedKey Ref

// input returns nil if no input has that name.
func (v *View) input(ref Ref) *input {
	if own := v.inputs[ref.Kind][ref]; own != nil || v.neighbours == nil {
		return own
	}
	return Memo(v, borrowedKey(ref), func() *input {
		object, doubt := v.neighbours.Find(ref)
		if object == nil {
			return nil
		}
		return &input{written: object, doubt: doubt}
	})
}

type candidatesKey Query

// inputsFor returns at least the inputs that match a query.
func (v *View) inputsFor(query Query) map[Ref]*input {
	if v.neighbours == nil {
		return v.inputs[query.Kind]
	}
	return Memo(v, candidatesKey(query), func() map[Ref]*input {
		all := map[Ref]*input{}
		maps.Copy(all, v.inputs[query.Kind])
		for _, ref := range v.neighbours.Candidates(query) {
			all[ref] = v.input(ref)
		}
		return all
	})
}
