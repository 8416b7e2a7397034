//go:build unix

package main

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

func generated(tb testing.TB, generate func(io.Writer) error) []byte {
	var text bytes.Buffer
	if err := generate(&text); err != nil {
		tb.Fatal(err)
	}
	return text.Bytes()
}

func corpusOf(tb testing.TB, manifests int) []byte {
	return generated(tb, func(out io.Writer) error { return writeCorpus(out, manifests) })
}

// troubledFleet has the backlog too.
func troubledFleet(tb testing.TB, nodes, pods int) []byte {
	objects := slices.AppendSeq(backlog(), fleet(nodes, pods))
	return generated(tb, func(out io.Writer) error { return writeList(out, slices.Values(objects)) })
}

// plugin returns all that a command line prints, and fails on an error.
func plugin(tb testing.TB, line string, stdin []byte) string {
	var out bytes.Buffer
	streams := genericiooptions.IOStreams{In: bytes.NewReader(stdin), Out: &out, ErrOut: &out}
	if code := cli.Main(tb.Context(), "", append(strings.Fields(line), "-n", "ml", "--kubeconfig", "/dev/null"), streams); code > 1 {
		tb.Fatalf("%s: exit %d\n%s", line, code, &out)
	}
	return out.String()
}

func TestOutputDoesNotDependOnCores(t *testing.T) {
	corpus, snapshot := corpusOf(t, 200), troubledFleet(t, 30, 300)
	for line, tc := range map[string]struct {
		stdin []byte
		has   string
	}{
		"check --local -f -":                        {corpus, ": 2 deny."},
		"explain --local -o json -f -":              {corpus, "fluid.io/s-ml-speech"},
		"explain pods -A --all --snapshot -":        {snapshot, "For Deployment ml/waiting-0, as one example: "},
		"explain pod pending -o json --snapshot -":  {snapshot, freeNode},
		"explain deployment/waiting-1 --snapshot -": {snapshot, "placement/busy"},
	} {
		t.Run(line, func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
			want := plugin(t, line, tc.stdin)
			if !strings.Contains(want, tc.has) {
				t.Fatalf("%q is missing from:\n%s", tc.has, want)
			}
			for _, cores := range []int{2, 16} {
				runtime.GOMAXPROCS(cores)
				if diff := cmp.Diff(want, plugin(t, line, tc.stdin)); diff != "" {
					t.Errorf("output (-1 core +%d cores):\n%s", cores, diff)
				}
			}
		})
	}
}

func readCorpus(b *testing.B, text []byte) []*manifest.Object {
	objects, faults := manifest.Read("corpus.yaml", bytes.NewReader(text))
	if len(faults) > 0 {
		b.Fatal(faults[0])
	}
	return objects
}

func BenchmarkReadManifests(b *testing.B) {
	text := corpusOf(b, 1000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		readCorpus(b, text)
	}
}

func BenchmarkEvaluateManifests(b *testing.B) {
	objects := readCorpus(b, corpusOf(b, 1000))
	for b.Loop() {
		engine, err := explain.New(explain.Options{FindingsOnly: true}, objects...)
		if err != nil {
			b.Fatal(err)
		}
		if results := slices.Collect(engine.Results()); len(results) != len(objects) {
			b.Fatalf("%d results for %d objects", len(results), len(objects))
		}
	}
}

func readFleet(b *testing.B, text []byte) *source.Snapshot {
	snapshot, err := source.ReadSnapshot("fleet.json", bytes.NewReader(text))
	if err != nil {
		b.Fatal(err)
	}
	return snapshot
}

func BenchmarkReadSnapshot(b *testing.B) {
	text := troubledFleet(b, 500, 15_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		readFleet(b, text)
	}
}

func BenchmarkDecodePods(b *testing.B) {
	snapshot := readFleet(b, troubledFleet(b, 500, 15_000))
	for b.Loop() {
		if !snapshot.EachPod(func(*corev1.Pod) {}) {
			b.Fatal(snapshot.Gaps())
		}
	}
}

func BenchmarkExplain(b *testing.B) {
	text := troubledFleet(b, liveNodes, livePods)
	for _, subjects := range []string{"pod waiting-0-0", "pods -A", "deployments"} {
		b.Run(subjects, func(b *testing.B) {
			for b.Loop() {
				plugin(b, "explain --snapshot - "+subjects, text)
			}
		})
	}
}

func BenchmarkQueuedJobs(b *testing.B) {
	for _, preemption := range []string{"Never", "LowerPriority"} {
		for _, jobs := range []int{500, 5000} {
			text := generated(b, func(out io.Writer) error { return writeItems(out, func(l *list) { queuedJobs(l, jobs, preemption) }) })
			b.Run(fmt.Sprint(preemption, "/", jobs), func(b *testing.B) {
				for b.Loop() {
					plugin(b, "explain jobs --assume kueue=v0.19.2 --snapshot -", text)
				}
			})
		}
	}
}
