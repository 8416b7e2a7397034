//go:build unix

package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

//go:embed flavor-crd.yaml
var flavorCRD []byte

// corpusSchemas maps the name of each kind's OpenAPI schema to the API that serves it.
var corpusSchemas = map[string]string{
	"io.k8s.api.core.v1.Pod":                "api/v1",
	"io.k8s.api.core.v1.ConfigMap":          "api/v1",
	"io.k8s.api.apps.v1.Deployment":         "apis/apps/v1",
	"io.x-k8s.kueue.v1beta2.ResourceFlavor": "apis/kueue.x-k8s.io/v1beta2",
}

// writeSchemas gives kubeconform the API server's schemas as local files, and returns their directory.
func (b *bench) writeSchemas() (dir string, err error) {
	server := b.client.Discovery().RESTClient()
	if err := server.Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").
		SetHeader("Content-Type", runtime.ContentTypeYAML).Body(flavorCRD).Do(b.ctx).Error(); err != nil {
		return "", err
	}
	if dir, err = os.MkdirTemp(b.dir, "schemas"); err != nil {
		return "", err
	}
	for name, api := range corpusSchemas {
		var document struct {
			Components struct{ Schemas map[string]any }
		}
		if err := b.plane.Await(b.ctx, fmt.Sprintf("%s has the schema %s", api, name), func() bool {
			body, err := server.Get().AbsPath("/openapi/v3", api).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(b.ctx)
			return err == nil && json.Unmarshal(body, &document) == nil && document.Components.Schemas[name] != nil
		}); err != nil {
			return "", err
		}
		encoded, err := json.Marshal(standalone(document.Components.Schemas[name], document.Components.Schemas))
		if err != nil {
			return "", err
		}
		if err := os.WriteFile(filepath.Join(dir, strings.ToLower(path.Ext(name)[1:])+".json"), encoded, 0o600); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// standalone puts each referenced schema in place and leaves the prose out, which is the form that kubeconform reads fastest.
func standalone(schema any, named map[string]any) any {
	if only := fieldpath.List(schema, "allOf"); len(only) == 1 {
		schema = only[0]
	}
	if reference := fieldpath.String(schema, "$ref"); reference != "" {
		schema = named[path.Base(reference)]
	}
	fields, isMap := schema.(map[string]any)
	if !isMap {
		return schema
	}
	resolved := map[string]any{}
	for key, field := range fields {
		if _, prose := field.(string); !prose || key != "description" {
			resolved[key] = standalone(field, named)
		}
	}
	return resolved
}
