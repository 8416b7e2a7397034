// Package redact takes credentials that can be told by their form out of text.
package redact

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Mask stands for what is not shown.
const Mask = "***"

var (
	// A password may hold a slash or an at sign, since few who write one into a URL escape it.
	userPart = regexp.MustCompile(`(\w://)([\w%$~+-][^\s/"\\<>@:]*)?(:[^\s/"\\@]*(?:/[^\s"\\@,]*)?)?(?:@[^\s/"\\@,]*)*@(sha256:)?`)
	// What follows a host's colon is a port, and an at sign in the path is no credential's end.
	portAndPath = regexp.MustCompile(`^:\d+/`)

	password = regexp.MustCompile(`(?i)((?:(?:password|passwd|pwd|secret[_.-]?(?:access[_.-]?)?key|access[_.-]?key[_.-]?secret|account[_.-]?key)\d?|` +
		`(?:^|[\s,;&?_"'(-])(?:pass|secret|token|sig))=|--password +|\bpassword"?: *)("[^"]*"|'[^']*'|[^\s,"']+)`)
	// Each match has one of these, which are far quicker to look for.
	passwordStems = []string{"pass", "pwd", "secret", "key", "token", "sig"}
)

// URLs masks the user part of each URL. The text may be JSON or YAML, and stays so.
func URLs(text string) string {
	if !strings.Contains(text, "@") || !strings.Contains(text, "://") {
		return text
	}
	return userPart.ReplaceAllStringFunc(text, func(match string) string {
		parts := userPart.FindStringSubmatch(match)
		scheme, user, secret, digest := parts[1], parts[2], parts[3], parts[4]
		if user+secret == "" || digest != "" || portAndPath.MatchString(secret) {
			return match
		}
		return scheme + Mask + "@"
	})
}

// Passwords masks the values of options such as password=, as a failed mount quotes them.
func Passwords(message string) string {
	if !strings.Contains(message, "=") && !strings.Contains(message, "assword") {
		return message
	}
	lower := strings.ToLower(message)
	if !slices.ContainsFunc(passwordStems, func(stem string) bool { return strings.Contains(lower, stem) }) {
		return message
	}
	return password.ReplaceAllString(message, "${1}"+Mask)
}

// Messages applies Passwords to the messages in an event, or in an object's status.
func Messages(object map[string]any) map[string]any {
	return Strings(object, func(path []string, text string) string {
		if IsMessage(path) {
			return Passwords(text)
		}
		return text
	})
}

// IsMessage reports whether the keys that lead to a string make it a message from the cluster.
func IsMessage(path []string) bool {
	last := path[len(path)-1]
	return (last == "message" || last == "note") && (len(path) == 1 || path[0] == "status")
}

// Strings returns an object with each string replaced by what change makes of it and of the keys
// that lead to it. Only what changes is copied, and the object stays as it is.
func Strings(object map[string]any, change func(path []string, text string) string) map[string]any {
	changed, _ := rewrite(object, make([]string, 0, 16), change)
	return changed.(map[string]any)
}

func rewrite(value any, path []string, change func([]string, string) string) (result any, changed bool) {
	switch content := value.(type) {
	case string:
		text := change(path, content)
		if text != content {
			return text, true
		}
	case map[string]any:
		for key, entry := range value.(map[string]any) {
			entry, differs := rewrite(entry, append(path, key), change)
			if differs && !changed {
				content, changed = maps.Clone(content), true
			}
			if differs {
				content[key] = entry
			}
		}
		return content, changed
	case []any:
		for i, item := range value.([]any) {
			item, differs := rewrite(item, path, change)
			if differs && !changed {
				content, changed = slices.Clone(content), true
			}
			if differs {
				content[i] = item
			}
		}
		if changed {
			return content, true
		}
	}
	return value, false
}
