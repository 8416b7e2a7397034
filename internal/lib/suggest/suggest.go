// Package suggest finds the known name that a mistyped one was meant to be.
package suggest

import (
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name with the smallest edit distance, ignoring case, and that distance.
func Nearest(name string, known []string) (nearest string, distance int) {
	for i, candidate := range known {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); i == 0 || d < distance {
			nearest, distance = candidate, d
		}
	}
	return nearest, distance
}

// Close returns the known name that differs from name by a slip of the hand, if there is one.
func Close(name string, known []string) (string, bool) {
	nearest, distance := Nearest(name, known)
	return nearest, nearest != "" && nearest != name && distance <= min(2, len(name)/4)
}

// Meant is Close for the values of labels, which people also cut short or spell in another case: H100 for NVIDIA-H100-80GB-HBM3.
func Meant(name string, known []string) (string, bool) {
	const shortest = 2
	parts := func(text string) []string {
		return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	}
	wanted := parts(name)
	longer := slices.DeleteFunc(slices.Clone(known), func(candidate string) bool {
		has := parts(candidate)
		return candidate == name || slices.ContainsFunc(wanted, func(part string) bool { return !slices.Contains(has, part) })
	})
	if len(longer) > 0 && len(wanted) > 0 && len(name) >= shortest {
		nearest, _ := Nearest(name, longer)
		return nearest, true
	}
	return Close(name, known)
}
