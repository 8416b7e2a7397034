// Package semver orders the names of releases.
package semver

import "k8s.io/apimachinery/pkg/util/version"

// Position places vMAJOR.MINOR[.PATCH], whatever follows it.
func Position(name string) ([]int, bool) {
	parsed, err := version.ParseGeneric(name)
	if err != nil {
		return nil, false
	}
	return []int{int(parsed.Major()), int(parsed.Minor()), int(parsed.Patch())}, true
}
