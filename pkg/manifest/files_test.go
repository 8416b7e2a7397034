package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

func TestPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	tree := fstest.MapFS{}
	for name := range strings.FieldsSeq("d/2.yaml d/notes.txt other/e.yaml") {
		tree[name] = &fstest.MapFile{}
	}
	if err := os.CopyFS(".", tree); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		paths          string
		files, refusal string
	}{
		"named outright":    {"d/notes.txt - d", "d/notes.txt - d", ""},
		"pattern":           {"*/[2e].yaml", "d/2.yaml other/e.yaml", ""},
		"missing":           {"x.yaml d/2.yaml", "d/2.yaml", "x.yaml: the path does not exist"},
		"stdin twice":       {"- -", "-", "-: standard input can be read only once"},
		"URL is not dialed": {"https://example.com/a.yaml", "", "https://example.com/a.yaml: URLs are not fetched"},
	} {
		t.Run(name, func(t *testing.T) {
			files, errs := Paths(strings.Fields(tc.paths))
			got := []string{filepath.ToSlash(strings.Join(files, " ")), ""}
			for _, err := range errs {
				got[1] += err.Error()
			}
			if diff := cmp.Diff([]string{tc.files, tc.refusal}, got); diff != "" {
				t.Errorf("files and errors (-want +got):\n%s", diff)
			}
		})
	}
}
