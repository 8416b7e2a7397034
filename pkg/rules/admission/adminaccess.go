package admission

import (
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

var adminAccess = rules.Rule{
	ID: "admission/admin-access", Stage: rules.Validate, Kinds: []schema.GroupKind{kinds.DeviceClaim, kinds.DeviceClaimTemplate}, Run: checkAdminAccess,
	Reads: []rules.Read{{Kind: kinds.Namespace, Everywhere: true}},
	Doc:   "A device claim or its template may ask for adminAccess only in a namespace with the label " + resourcev1.DRAAdminNamespaceLabelKey + "=true.",
}

func checkAdminAccess(pass *rules.Pass) []rules.Decision {
	// Earlier servers drop the field, unless a gate is set by hand.
	const firstRelease = 34
	field := adminField(pass)
	if field == "" || pass.Operation != rules.Create || pass.Kubernetes().Minor < firstRelease {
		return nil
	}
	name := pass.Object.GetNamespace()
	switch labels, known := pass.Cluster.NamespaceLabels(name); {
	case !known:
		return []rules.Decision{pass.NotInView(field, "Whether it may ask for adminAccess", cluster.Ref{Kind: kinds.Namespace, Name: name})}
	case labels[resourcev1.DRAAdminNamespaceLabelKey] == "true":
		return nil
	}
	return []rules.Decision{{
		Outcome: rules.Deny, Field: field, Edits: []rules.Edit{{Field: field}},
		Summary: fmt.Sprintf("Namespace %s does not allow adminAccess to devices.", name),
		Fix:     fmt.Sprintf("Remove adminAccess, or have an administrator give the namespace the label %s=true.", resourcev1.DRAAdminNamespaceLabelKey),
	}}
}

// adminField returns the path of the first request for admin access, in any API version, or "".
func adminField(pass *rules.Pass) string {
	for _, list := range []string{"spec.devices.requests", "spec.spec.devices.requests"} {
		for i, request := range fieldpath.List(pass.Object.Object, list) {
			for _, field := range []string{"exactly.adminAccess", "adminAccess"} {
				if fieldpath.Bool(request, field) {
					return fieldpath.Index(list, i) + "." + field
				}
			}
		}
	}
	return ""
}
