package policy

import (
	"fmt"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var definitionReads = []rules.Read{{
	Kind: kinds.CRD,
	Fields: []string{
		"spec.group", "spec.names", "spec.scope", "spec.versions[*].name", "spec.versions[*].served",
		"spec.versions[*].storage", "spec.versions[*].subresources",
	},
	Extract: func(definition map[string]any) map[string]any {
		schemas := map[string]any{}
		for i, version := range fieldpath.List(definition, "spec.versions") {
			schemas[fieldpath.Index("spec.versions", i)+".schema"] = withoutProse(fieldpath.Get(version, "schema"))
		}
		return schemas
	},
}}

// withoutProse drops the descriptions, which are most of a schema's bytes.
func withoutProse(schema any) any {
	fields, ok := schema.(map[string]any)
	if !ok {
		return schema
	}
	kept := make(map[string]any, len(fields))
	for key, value := range fields {
		if _, isText := value.(string); key == "default" {
			kept[key] = value
		} else if key != "description" || !isText {
			kept[key] = withoutProse(value)
		}
	}
	return kept
}

// definition is one version of a CRD, compiled.
type definition struct {
	ref    cluster.Ref
	plural string
	served []string
	// structural is nil if the version is not served, or if fault says why its schema cannot be used.
	structural *structuralschema.Structural
	fault      error
	hasStatus  bool
	schema     validation.SchemaValidator
	// rules compiles the CEL rules when an object first gets as far. It gives nil if there are none.
	rules func() *cel.Validator
}

type definitionKey schema.GroupVersionKind

// definitionOf returns nil unless the object's CRD is in view.
func definitionOf(pass *rules.Pass) *definition {
	if isBuiltIn(pass.Kind) {
		return nil
	}
	return definitionFor(pass, pass.Object.GroupVersionKind())
}

func isBuiltIn(kind schema.GroupKind) bool {
	return scheme.Scheme.IsGroupRegistered(kind.Group) || kind == kinds.CRD
}

func definitionFor(pass *rules.Pass, kind schema.GroupVersionKind) *definition {
	return rules.Memo(pass, definitionKey(kind), func() *definition {
		object, presence := pass.Cluster.Definition(kind.GroupKind())
		if presence != cluster.Found {
			return nil
		}
		compiled := &definition{ref: cluster.RefOf(object)}
		compiled.fault = compiled.compile(object, kind.Version)
		return compiled
	})
}

func (d *definition) compile(object *unstructured.Unstructured, version string) error {
	d.plural = fieldpath.String(object.Object, "spec.names.plural")
	var wanted map[string]any
	for _, candidate := range fieldpath.List(object.Object, "spec.versions") {
		if name := fieldpath.String(candidate, "name"); fieldpath.Bool(candidate, "served") {
			if d.served = append(d.served, name); name == version {
				wanted = fieldpath.Map(candidate, "")
			}
		}
	}
	if wanted == nil {
		return nil
	}
	typed, ok := cluster.As[apiextensionsv1.CustomResourceDefinitionVersion](&unstructured.Unstructured{Object: wanted})
	if !ok || typed.Schema == nil || typed.Schema.OpenAPIV3Schema == nil {
		return fmt.Errorf("version %s has no readable schema", version)
	}
	d.hasStatus = typed.Subresources != nil && typed.Subresources.Status != nil
	var internal apiextensions.JSONSchemaProps
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(typed.Schema.OpenAPIV3Schema, &internal, nil)
	if err != nil {
		return err
	}
	if d.schema, _, err = validation.NewSchemaValidator(&internal); err != nil {
		return err
	}
	structural, err := structuralschema.NewStructural(&internal)
	if err != nil {
		return err
	}
	if faults := structuralschema.ValidateStructural(nil, structural); len(faults) > 0 {
		return faults[0]
	}
	d.structural = structural
	d.rules = sync.OnceValue(func() *cel.Validator { return cel.NewValidator(structural, true, celconfig.PerCallLimit) })
	return nil
}

// at returns the schema of a field, or nil if the CRD leaves that field open or does not have it.
func (d *definition) at(field string) *structuralschema.Structural {
	node := d.structural
	for _, step := range fieldpath.Split(field) {
		switch property, known := node.Properties[step]; {
		case known:
			node = &property
		case node.Items != nil:
			node = node.Items
		case node.AdditionalProperties != nil && node.AdditionalProperties.Structural != nil:
			node = node.AdditionalProperties.Structural
		default:
			return nil
		}
	}
	return node
}

// describes reports whether the CRD has its own say on a field, or on the nearest thing around it.
func (d *definition) describes(field string) bool {
	steps := fieldpath.Split(field)
	for n := len(steps); n > 0 && steps[0] != "metadata"; n-- {
		path := ""
		for _, step := range steps[:n] {
			path = fieldpath.Key(path, step)
		}
		if node := d.at(path); node != nil {
			return !node.XPreserveUnknownFields
		}
	}
	return field == "apiVersion"
}
