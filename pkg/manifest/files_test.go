package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

func TestFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	tree := fstest.MapFS{"d/link": {Mode: os.ModeSymlink, Data: []byte("../other")}}
	for name := range strings.FieldsSeq("d/2.yaml d/10.json d/.a.yml d/B.YAML d/notes.txt d/.sub/c.yaml other/e.yaml bare/sub/f.yaml") {
		tree[name] = &fstest.MapFile{}
	}
	if err := os.CopyFS(".", tree); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		paths          string
		recursive      bool
		files, refusal string
	}{
		"directory":         {"d", false, "d/.a.yml d/10.json d/2.yaml", ""},
		"recursive":         {"d", true, "d/.a.yml d/.sub/c.yaml d/10.json d/2.yaml", ""},
		"named outright":    {"d/notes.txt - d/link/", false, "d/notes.txt - d/link/e.yaml", ""},
		"pattern":           {"*/[2e].yaml", false, "d/2.yaml other/e.yaml", ""},
		"no manifest":       {"bare", false, "", "bare: the directory has no .yaml, .yml or .json file"},
		"missing":           {"x.yaml d/2.yaml", false, "d/2.yaml", "x.yaml: the path does not exist"},
		"stdin twice":       {"- -", false, "-", "-: standard input can be read only once"},
		"URL is not dialed": {"https://example.com/a.yaml", false, "", "https://example.com/a.yaml: URLs are not fetched"},
	} {
		t.Run(name, func(t *testing.T) {
			files, errs := Files(strings.Fields(tc.paths), tc.recursive)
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
