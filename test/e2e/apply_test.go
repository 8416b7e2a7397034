//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
)

// predictsRemovedFields drops a needed toleration from a file, after someone else has set a node selector.
func predictsRemovedFields(t *testing.T, c *controlPlane) {
	for name, apply := range map[string]string{"client": "apply -f -", "server": "apply --server-side --field-manager kustomize-controller -f -"} {
		c.run(0, deployment(name, tolerant), apply)
		c.run(0, "", "patch -n ml deployment/"+name+` -p {"spec":{"template":{"spec":{"nodeSelector":{"pool":"h100"}}}}}`)
		taken := c.write(name+".json", c.run(0, "", "gpupolicy snapshot -n ml").stdout)
		changed := deployment(name, "")
		applied := decode(t, c.run(0, changed, apply+" --dry-run=server -o json").stdout)
		for _, against := range []string{"", " --snapshot " + taken} {
			c.run(0, deployment(name, tolerant), checkFile+" --fail-on unknown"+against)
			predicted := fieldpath.Get(decode(t, c.run(1, changed, checkFile+" -o json"+against).stdout), "results[0].object")
			for _, field := range []string{"spec.template.spec.tolerations", "spec.template.spec.nodeSelector"} {
				if diff := cmp.Diff(fieldpath.Get(applied, field), fieldpath.Get(predicted, field)); diff != "" {
					t.Errorf("%s%s: %s (-applied +predicted):\n%s", name, against, field, diff)
				}
			}
		}
	}
}

const gadgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              goes: {type: integer}
              stays: {type: integer}
              whole: {type: array, items: {type: string}}
              keyed:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items: {type: object, required: [name], properties: {name: {type: string}}}
`

// mergesLikeServerSideApply removes fields from a file, after another manager has applied some of its own and one of the file's.
func mergesLikeServerSideApply(t *testing.T, c *controlPlane) {
	c.load(gadgets)
	const (
		workload = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: shared, namespace: ml, labels: {LABELS}}, spec: {SPEC}}`
		selected = `selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: `
		gadget   = `{apiVersion: example.com/v1, kind: Gadget, metadata: {name: shared, namespace: ml, labels: {LABELS}}, spec: {SPEC}}`
	)
	for object, specs := range map[string][3]string{
		workload: {
			selected + `{priorityClassName: goes, nodeSelector: {goes: x}, containers: [{name: c, image: "i:1", ports: [{containerPort: 80}, {containerPort: 81}]}, {name: goes, image: "i:1"}]}}`,
			`replicas: 6, template: {spec: {containers: [{name: c, ports: [{containerPort: 90}]}]}}`,
			selected + `{containers: [{name: c, image: "i:2", ports: [{containerPort: 81}]}]}}`,
		},
		gadget: {`goes: 1, whole: [a, b], keyed: [{name: a}, {name: b}]`, `stays: 2, keyed: [{name: c}]`, `whole: [c], keyed: [{name: b}]`},
	} {
		file := func(labels, spec string) string {
			return strings.NewReplacer("LABELS", labels, "SPEC", spec).Replace(object)
		}
		const apply = "apply --server-side --force-conflicts -o json -f - --field-manager "
		c.run(0, file("goes: x, both: x", specs[0]), apply+"kustomize-controller")
		c.run(0, file("both: x", specs[1]), apply+"operator")
		changed := file("comes: x", specs[2])
		predicted := fieldpath.Get(decode(t, c.run(0, changed, "gpupolicy explain -o json -f -").stdout), "results[0].object")
		applied := decode(t, c.run(0, changed, apply+"kustomize-controller").stdout)
		for _, field := range []string{"spec", "metadata.labels"} {
			if diff := cmp.Diff(fieldpath.Get(applied, field), fieldpath.Get(predicted, field)); diff != "" {
				t.Errorf("%s %s (-applied +predicted):\n%s", applied["kind"], field, diff)
			}
		}
	}
}
