package explain

import (
	"iter"
	"slices"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// site is the inputs to which each object has the same nearest definition. They may be one cluster, and share an engine.
type site struct {
	inputs []input
	// left is the number of inputs that have no result yet.
	left   int
	engine *Engine
	next   func() (*rules.Result, bool)
	stop   func()
}

func contextOnly(in input) bool { return in.file.IsContextOnly() }

// resultsBySite judges each input by the definitions that are nearest to it. It holds an engine only as long as needed.
func (e *Engine) resultsBySite(tree *folderTree) iter.Seq[*rules.Result] {
	return func(yield func(*rules.Result) bool) {
		judged := slices.DeleteFunc(slices.Clone(e.inputs), contextOnly)
		sites := map[place]*site{}
		for _, in := range judged {
			at := tree.siteOf(placeOf(in))
			if sites[at] == nil {
				sites[at] = &site{}
			}
			sites[at].inputs = append(sites[at].inputs, in)
			sites[at].left++
		}
		defer func() {
			for _, s := range sites {
				e.leave(s)
			}
		}()
		for _, in := range judged {
			at := tree.siteOf(placeOf(in))
			s := sites[at]
			if s.engine == nil {
				s.engine = newEngine(e.options, e.systems, e.keys)
				s.engine.inputs = s.inputs
				s.engine.look(vantage{tree, at.folder})
				s.next, s.stop = iter.Pull(s.engine.Results())
			}
			result, _ := s.next()
			s.left--
			if s.left == 0 {
				e.leave(s)
				delete(sites, at)
			}
			if !yield(result) {
				return
			}
		}
	}
}

func (e *Engine) leave(s *site) {
	if s.engine == nil {
		return
	}
	s.stop()
	for _, entry := range s.engine.notes {
		e.note(entry.topic, entry.text)
	}
}

// doubtOf keeps others from being judged by an object whose numbers are not filled in, such as a queue's quota.
func (e *Engine) doubtOf(in input) cluster.Doubt {
	untyped := func(p manifest.Placeholder) bool { return p.Untyped }
	if in.file.Found == nil || !slices.ContainsFunc(in.file.Found.Placeholders, untyped) || e.isWorkload(in.object) {
		return cluster.Doubt{}
	}
	return cluster.Doubt{Why: "has a placeholder that is not filled in", Fix: manifest.RenderFirst}
}
