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

// Files expands the values of -f as kubectl does. A directory gives its .yaml, .yml and
// .json files in byte order, a pattern gives its matches, and "-" is passed through.
func Files(paths []string, recursive bool) ([]string, []*Error) {
	f := finder{recursive: recursive}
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
	recursive bool
	files     []string
	errors    []*Error
}

func (f *finder) refuse(path, message, fix string) {
	f.errors = append(f.errors, &Error{Source: Source{File: redact.URLs(path)}, Message: message, Fix: fix})
}

func (f *finder) expand(pattern string) {
	if _, err := os.Stat(pattern); !errors.Is(err, fs.ErrNotExist) {
		f.add(pattern)
		return
	}
	matches, _ := filepath.Glob(pattern) // A malformed pattern is a path that does not exist.
	if len(matches) == 0 {
		f.refuse(pattern, "the path does not exist", "check its spelling and the working directory")
	}
	for _, match := range matches {
		f.add(match)
	}
}

func (f *finder) add(path string) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		f.errors = append(f.errors, pathError(path, err))
	case !info.IsDir():
		f.files = append(f.files, path)
	default:
		before := len(f.files) + len(f.errors)
		if f.walk(path); len(f.files)+len(f.errors) > before {
			return
		}
		fix := "name the files, or add -R to look in its subdirectories"
		if f.recursive {
			fix = "name the files, if they have other extensions"
		}
		f.refuse(path, "the directory has no .yaml, .yml or .json file", fix)
	}
}

// walk does not follow links to directories below the one that was named.
func (f *finder) walk(directory string) {
	entries, err := os.ReadDir(directory)
	if err != nil {
		f.errors = append(f.errors, pathError(directory, err))
	}
	for _, entry := range entries {
		path := filepath.Join(directory, entry.Name())
		switch {
		case entry.IsDir() && f.recursive:
			f.walk(path)
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)):
			f.files = append(f.files, path)
		}
	}
}
