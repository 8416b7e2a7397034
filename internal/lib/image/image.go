// Package image takes the name of a container image apart.
package image

import "strings"

// Split returns the repository and tag of an image, without its digest.
func Split(image string) (repository, tag string) {
	repository, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(repository, ":"); colon > strings.LastIndex(repository, "/") {
		return repository[:colon], repository[colon+1:]
	}
	return repository, ""
}
