package render

import (
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// said is what the text of one answer has said, so that it says no sentence twice.
type said struct {
	// firstLine and sentences are in lower case, and without full stops.
	firstLine string
	sentences map[string]bool
}

func newSaid(firstLine string) *said {
	return &said{firstLine: strings.ToLower(firstLine), sentences: map[string]bool{}}
}

// fresh returns the sentences of a text that are new, and remembers them.
func (s *said) fresh(text string) string {
	var kept []string
	for sentence := range strings.SplitAfterSeq(text, ". ") {
		sentence = strings.TrimSpace(sentence)
		// A first line often has a sentence's first clause only.
		if opening, more, joined := strings.Cut(sentence, "; "); joined && strings.HasSuffix(s.firstLine, " "+strings.ToLower(opening)+".") {
			sentence = more
		}
		key := strings.TrimPrefix(strings.TrimSuffix(strings.ToLower(sentence), "."), "it ")
		if !s.sentences[key] && !strings.Contains(s.firstLine, key) {
			kept = append(kept, sentence)
		}
		s.sentences[key] = true
	}
	return strings.Join(kept, " ")
}

// rest returns what a decision adds to all that was said, and whether it adds anything.
func (s *said) rest(decision rules.Decision) (rules.Decision, bool) {
	decision.Summary, decision.Because = s.fresh(decision.Summary), s.freshEvidence(decision.Because)
	decision.Chain = slices.Clone(decision.Chain)
	for i := range decision.Chain {
		link := &decision.Chain[i]
		link.Summary, link.Because = s.fresh(newSaid(link.Fact).fresh(link.Summary)), s.freshEvidence(link.Because)
		link.Fact = s.fresh(link.Fact)
	}
	fix := decision.Fix
	decision.Fix = s.fresh(fix)
	adds := decision.Summary != "" || decision.Fix != "" || len(decision.Because) > 0
	if fix != "" && decision.Fix == "" {
		decision.Fix = "as above."
	}
	return decision, adds
}

func (s *said) freshEvidence(all []rules.Evidence) []rules.Evidence {
	return slices.DeleteFunc(slices.Clone(all), func(evidence rules.Evidence) bool { return s.fresh(wordEvidence(evidence)) == "" })
}

func wordEvidence(evidence rules.Evidence) string {
	return strings.TrimSpace(evidence.Subject.String() + " " + evidence.Fact)
}
