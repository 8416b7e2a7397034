package suggest

import (
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Slip reports whether a name is, beyond fair doubt, a known one mistyped. It is for names of which others may
// exist unseen, so a100 is no slip of h100, nor gpu of cpu, nor xlarge of large.
func Slip(name string, known []string) bool {
	written := wordsOf(name)
	return !slices.Contains(known, name) && slices.ContainsFunc(known, func(candidate string) bool {
		meant := wordsOf(candidate)
		respelt := strings.Join(written, "") == strings.Join(meant, "")
		return len(written) > 0 && (respelt || slices.EqualFunc(written, meant, sameWord))
	})
}

// Shortened reports whether a name is the middle of a known one, as H100 is of NVIDIA-H100-80GB-HBM3.
func Shortened(name string, known []string) bool {
	written := wordsOf(name)
	return len(written) > 0 && !slices.Contains(known, name) && slices.ContainsFunc(known, func(candidate string) bool {
		meant := wordsOf(candidate)
		return len(meant) > 1 && !slices.ContainsFunc(written, func(word string) bool { return !slices.Contains(meant[1:], word) })
	})
}

func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// sameWord allows a plural, and in a long word without digits one wrong letter or two that have changed places.
func sameWord(written, meant string) bool {
	const long = 5
	switch {
	case written == meant:
		return true
	case strings.ContainsFunc(written+meant, unicode.IsDigit) || min(len(written), len(meant)) < len("gpu"):
		return false
	case written == meant+"s" || written+"s" == meant:
		return true
	case min(len(written), len(meant)) < long || written[0] != meant[0] || strings.HasSuffix(written, meant) || strings.HasSuffix(meant, written):
		return false
	}
	distance := levenshtein.ComputeDistance(written, meant)
	return distance == 1 || (distance == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(written))), slices.Sorted(slices.Values([]byte(meant)))))
}
