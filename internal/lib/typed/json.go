package typed

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// lenient accepts what Kubernetes does.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Decoder decodes the many nodes, pods or devices of a cluster from JSON. It leaves out their environment, images
// and managed fields. The objects share the resources and tolerations that they repeat, so none may be changed.
type Decoder struct{ options json.Options }

// NewDecoder returns one that is not safe for concurrent use.
func NewDecoder() *Decoder {
	return &Decoder{json.JoinOptions(lenient, json.WithUnmarshalers(json.JoinUnmarshalers(
		skipped[[]corev1.EnvVar](), skipped[[]corev1.ContainerImage](), skipped[[]metav1.ManagedFieldsEntry](),
		shared[corev1.ResourceList](), shared[[]corev1.Toleration](), shared[map[resourcev1.QualifiedName]resourcev1.DeviceCapacity](),
	)))}
}

// Decode reports whether it could. If not, into holds a part of the object.
func (d *Decoder) Decode(text []byte, into any) bool {
	return json.Unmarshal(text, into, d.options) == nil
}

func skipped[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *T) error {
		_, err := decoder.ReadValue()
		return err
	})
}

// shared decodes equal text once.
func shared[T any]() *json.Unmarshalers {
	const mostKept = 4096
	known := map[string]T{}
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, into *T) error {
		text, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		var found bool
		if *into, found = known[string(text)]; found {
			return nil
		}
		if err := json.Unmarshal(text, into, lenient); err != nil {
			return err
		}
		if len(known) == mostKept {
			clear(known)
		}
		known[string(text)] = *into
		return nil
	})
}
