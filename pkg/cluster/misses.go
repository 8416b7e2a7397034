package cluster

import "slices"

// Miss is a lookup that a cluster or a snapshot left unanswered. Plain files miss only what they leave in doubt:
// nobody expects them to hold the cluster.
type Miss struct {
	// Ref has no name for a list.
	Ref
	// Field is set if a snapshot has the objects, but not this field of them.
	Field string
	// Malformed is set if the object is there, but has a field of the wrong type.
	Malformed bool
	// Doubt is set if the object is among the inputs, but cannot be relied on.
	Doubt Doubt

	view *View
}

// View returns the view in which the lookup was made.
func (m Miss) View() *View { return m.view }

// journal holds the misses of the innermost Watch.
type journal struct{ misses []Miss }

func (j *journal) add(misses ...Miss) {
	for _, miss := range misses {
		if !slices.Contains(j.misses, miss) {
			j.misses = append(j.misses, miss)
		}
	}
}

func (v *View) expect(answered bool, ref Ref) {
	if !answered && !v.Local() {
		v.journal.add(Miss{Ref: ref, view: v})
	}
}

// Malformed records that an object which was looked up has a field of the wrong type.
func (v *View) Malformed(ref Ref) { v.journal.add(Miss{Ref: ref, Malformed: true, view: v}) }

// Watch returns the misses of the lookups that look makes. They reach no outer Watch,
// so the caller answers for them: it reports them, or passes them to Depend.
func (v *View) Watch(look func()) (misses []Miss) {
	outer := v.journal.misses
	v.journal.misses = nil
	defer func() { misses, v.journal.misses = v.journal.misses, outer }()
	look()
	return nil
}

// Depend records that the answer at hand depends on earlier misses.
func (v *View) Depend(misses ...Miss) { v.journal.add(misses...) }

// Optional runs lookups on which no answer depends, or for which the caller states an assumption.
func Optional[T any](view *View, look func() T) (value T) {
	view.Watch(func() { value = look() })
	return value
}

type memo struct {
	value  any
	misses []Miss
}

// Memo works a fact out once for a view, which never changes. Give the key a type of its own.
// Each use of the fact has the misses that it rests on.
func Memo[T any](view *View, key any, compute func() T) T {
	known, found := view.memos[key]
	if !found {
		known.misses = view.Watch(func() { known.value = compute() })
		view.memos[key] = known
	}
	view.Depend(known.misses...)
	value, _ := known.value.(T)
	return value
}
