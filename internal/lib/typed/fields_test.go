package typed

import (
	"math/rand"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

func wantAsKubernetes(t *testing.T, fields map[string]any, of reflect.Type) {
	t.Helper()
	want, got := reflect.New(of).Interface(), reflect.New(of).Interface()
	wantErr, gotErr := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, want), FromFields(fields, got)
	if !reflect.DeepEqual(wantErr, gotErr) || !reflect.DeepEqual(want, got) {
		t.Errorf("error %v, want %v; %s (-Kubernetes +ours):\n%s", gotErr, wantErr, of, cmp.Diff(want, got))
	}
}

func TestRandomObjectsConvertAsInKubernetes(t *testing.T) {
	random := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), scheme.Codecs).NilChance(0.2)
	for _, sample := range []any{corev1.Pod{}, corev1.Node{}, appsv1.StatefulSet{}, batchv1.CronJob{}, resourcev1.ResourceSlice{}} {
		of := reflect.TypeOf(sample)
		for range 20 {
			object := reflect.New(of).Interface()
			random.Fill(object)
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
			if err != nil {
				t.Fatal(err)
			}
			wantAsKubernetes(t, fields, of)
			if !fillerOf(of)()(fields, reflect.New(of).Elem()) {
				t.Fatalf("a sound %s was left to the slow converter", of)
			}
		}
	}
}

func TestOddValuesConvertAsInKubernetes(t *testing.T) {
	for _, spec := range []string{
		`null`, `[]`, `{"NodeName": "wrong case", "unknown": 1}`, `{"nodeName": 7}`, `{"hostPID": "true"}`,
		`{"priority": 2.0}`, `{"priority": 1.5}`, `{"priority": "7"}`, `{"priority": 4294967297}`, `{"priority": null}`,
		`{"containers": [null], "volumes": [], "nodeSelector": {}, "affinity": {}}`, `{"containers": {}}`, `{"nodeSelector": {"a": null}}`,
		`{"overhead": {"cpu": 2, "memory": null, "gpu": " 1 "}}`, `{"overhead": {"cpu": "many"}}`, `{"overhead": []}`,
	} {
		var fields map[string]any
		if err := json.Unmarshal([]byte(`{"spec": `+spec+`}`), &fields); err != nil {
			t.Fatal(err)
		}
		wantAsKubernetes(t, fields, reflect.TypeFor[corev1.Pod]())
	}
}
