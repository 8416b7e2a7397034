// Package phrase puts counts and lists of names into words.
package phrase

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Count gives "1 node" or "3 nodes".
func Count[N int | int32 | int64](n N, noun string) string {
	return fmt.Sprintf("%d %s", n, Plural(n, noun, noun+"s"))
}

// Plural picks the form that goes with n, such as "has" or "have".
func Plural[N int | int32 | int64](n N, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// And gives "a, b and c".
func And(names []string) string { return join(names, "and") }

// Or gives "a, b or c".
func Or(names []string) string { return join(names, "or") }

// Few gives "a, b, c and 7 more", so that a large cluster does not make a long answer.
func Few(names []string) string {
	const shown = 3
	if len(names) <= shown+1 {
		return And(names)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

func join(names []string, conjunction string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:len(names)-1], ", ") + " " + conjunction + " " + names[len(names)-1]
}

// Capital starts a text with a capital letter.
func Capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// Plurals gives the plural of a kind: "Nodes", "StorageClasses", "ValidatingAdmissionPolicies".
func Plurals(kind string) string {
	if stem, found := strings.CutSuffix(kind, "cy"); found {
		return stem + "cies"
	}
	if strings.HasSuffix(kind, "s") {
		return kind + "es"
	}
	return kind + "s"
}

// FirstSentence returns a text up to its first full stop, without that.
func FirstSentence(text string) string {
	first, _, _ := strings.Cut(text, ". ")
	return strings.TrimSuffix(first, ".")
}
