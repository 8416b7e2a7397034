package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
)

// Paths expands the values of -f to files and directories. A pattern gives its matches, and "-" is passed through.
func Paths(paths []string) ([]string, []*Error) {
	var f finder
	for _, path := range paths {
		switch {
		case path == "-" && slices.Contains(f.files, "-"):
			f.refuse(path, "standard input can be read only once", "pass -f - once")
		case path == "-":
			f.files = append(f.files, path)
		case strings.HasPrefix(path, "http://"), strings.HasPrefix(path, "https://"):
			f.refuse(path, "URLs are not fetched", "pipe it in: curl -fsSL URL | kubectl gpupolicy check -f -")
		default:
			f.expand(path)
		}
	}
	return f.files, f.errors
}

type finder struct {
	files  []string
	errors []*Error
}

func (f *finder) refuse(path, message, fix string) {
	f.errors = append(f.errors, &Error{Source: Source{File: redact.URLs(path)}, Message: message, Fix: fix})
}

func (f *finder) expand(pattern string) {
	if _, err := os.Stat(pattern); !errors.Is(err, fs.ErrNotExist) {
		f.files = append(f.files, pattern)
		return
	}
	matches, _ := filepath.Glob(pattern) // A malformed pattern is a path that does not exist.
	if len(matches) == 0 {
		f.refuse(pattern, "the path does not exist", "check its spelling and the working directory")
	}
	f.files = append(f.files, matches...)
}
