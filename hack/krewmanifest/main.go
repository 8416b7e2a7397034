// Command krewmanifest renders the krew template as krew's release action does,
// but takes the checksums from the archives in a folder instead of downloading them.
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// release is what the template sees.
type release struct {
	TagName string
	folder  string
	partial bool
}

func main() {
	var r release
	source := flag.String("template", "krew.yaml", "the manifest's template")
	flag.StringVar(&r.TagName, "version", "", "the version of the archives")
	flag.BoolVar(&r.partial, "partial", false, "leave out the platforms that have no archive")
	flag.Parse()
	r.folder = flag.Arg(0)
	manifest, err := r.render(*source)
	if err == nil {
		err = os.WriteFile(filepath.Join(r.folder, "gpupolicy.yaml"), manifest, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (r release) render(source string) ([]byte, error) {
	parsed, err := template.New(filepath.Base(source)).Funcs(template.FuncMap{"addURIAndSha": r.uriAndChecksum}).ParseFiles(source)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := parsed.Execute(&text, r); err != nil {
		return nil, err
	}
	var manifest map[string]any
	if err := yaml.Unmarshal(text.Bytes(), &manifest); err != nil {
		return nil, err
	}
	platforms, _, _ := unstructured.NestedSlice(manifest, "spec", "platforms")
	platforms = slices.DeleteFunc(platforms, func(platform any) bool { return platform.(map[string]any)["sha256"] == nil })
	if len(platforms) == 0 {
		return nil, fmt.Errorf("%s holds no archive that %s names", r.folder, source)
	}
	if err := unstructured.SetNestedSlice(manifest, platforms, "spec", "platforms"); err != nil {
		return nil, err
	}
	return yaml.Marshal(manifest)
}

func (r release) uriAndChecksum(uri, tag string) (string, error) {
	uri = strings.ReplaceAll(uri, "{{ .TagName }}", tag)
	archive, err := os.ReadFile(filepath.Join(r.folder, path.Base(uri)))
	if r.partial && errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return fmt.Sprintf("uri: %s\n    sha256: \"%x\"", uri, sha256.Sum256(archive)), err
}
