package source

import (
	"bytes"
	"math/rand"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

func snapshotOfJSON(t *testing.T, objects ...string) *Snapshot {
	t.Helper()
	snapshot, err := ReadSnapshot("dump.json", strings.NewReader(`{"apiVersion":"v1","kind":"List","items":[`+strings.Join(objects, ",")+`]}`))
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func TestSnapshotDecodesPodsAsKubernetesDoes(t *testing.T) {
	const head = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"},`
	texts := []string{
		head + `"spec":{"NodeName":"wrong-case"}}`,
		head + `"spec":{"nodeName":"first","nodeName":"second"}}`,
		head + `"spec":{"containers":[{"resources":{"limits":{"cpu":2,"memory":null}}}],"priority":null},"status":null}`,
		head + `"spec":{"nodeName":7}}`,
		head + `"spec":{"priority":"7"}}`,
		head + `"spec":{"priority":1.5}}`,
		head + `"spec":{"containers":[{"resources":{"limits":{"cpu":"many"}}}]}}`,
	}
	filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), scheme.Codecs).NilChance(0.2)
	for range 20 {
		var pod corev1.Pod
		filler.Fill(&pod)
		pod.APIVersion, pod.Kind, pod.Name = "v1", "Pod", "p"
		text, err := json.Marshal(&pod)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(text))
	}
	leftOut := cmpopts.IgnoreTypes([]corev1.EnvVar{}, []metav1.ManagedFieldsEntry{})
	for _, text := range texts {
		var got *corev1.Pod
		want := new(corev1.Pod)
		if json.Unmarshal([]byte(text), want) != nil {
			want = nil
		}
		if complete := snapshotOfJSON(t, text).EachPod(func(pod *corev1.Pod) { got = pod }); complete != (want != nil) {
			t.Errorf("complete is %t for %s", complete, text)
		}
		if diff := cmp.Diff(want, got, leftOut); diff != "" {
			t.Errorf("pod (-Kubernetes +snapshot):\n%s", diff)
		}
	}
}

func TestPageOutlineHasTokenAndCount(t *testing.T) {
	list := &corev1.PodList{ListMeta: metav1.ListMeta{Continue: "next"}, Items: []corev1.Pod{{Spec: corev1.PodSpec{NodeName: "a"}}, {}}}
	for _, mediaType := range []string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON} {
		format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
		var body bytes.Buffer
		if err := scheme.Codecs.EncoderForVersion(format.Serializer, corev1.SchemeGroupVersion).Encode(list, &body); err != nil {
			t.Fatal(err)
		}
		if page, err := outlinePage(body.Bytes()); err != nil || page.Continue != "next" || len(page.Items) != 2 {
			t.Errorf("%s: token %q, %d items, error %v", mediaType, page.Continue, len(page.Items), err)
		}
	}
}

func TestIndexedListsKeepToTheirSelectors(t *testing.T) {
	event := func(namespace, name, about string) string {
		return `{"apiVersion":"v1","kind":"Event","metadata":{"namespace":"` + namespace + `","name":"` + name + `"},"involvedObject":{"name":"` + about + `"}}`
	}
	snapshot := snapshotOfJSON(t, event("ml", "1", "a"), event("ml", "2", "b"), event("ml", "3", "a"), event("ops", "4", "a"))
	for query, want := range map[cluster.Query]string{
		{Namespace: "ml"}: "123",
		{Namespace: "ml", Fields: "involvedObject.name=a"}:  "13",
		{Fields: "involvedObject.name=a"}:                   "134",
		{Fields: "involvedObject.name!=a"}:                  "2",
		{Fields: "involvedObject.name=a,metadata.name=3"}:   "3",
		{Fields: "involvedObject.name=a", Labels: "absent"}: "",
	} {
		query.Kind = kinds.Event
		events, _ := snapshot.List(query)
		got := ""
		for _, each := range events {
			got += each.GetName()
		}
		if got != want {
			t.Errorf("%+v: got %q, want %q", query, got, want)
		}
	}
}
