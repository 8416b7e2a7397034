// Package suggest finds the known name that a mistyped one was meant to be.
package suggest

import (
	"strings"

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
