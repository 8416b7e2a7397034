package cli_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli"
)

// BenchmarkWalk has ten files to a folder, and each folder is a cluster with a queue of its own.
func BenchmarkWalk(b *testing.B) {
	const (
		queue = `{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: team}, spec: {clusterQueue: queue-%d}}`
		job   = `{apiVersion: batch/v1, kind: Job, metadata: {name: job-%d, labels: {kueue.x-k8s.io/queue-name: team}},
			spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}}}}`
	)
	for _, files := range []int{1000, 10000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			tree := fstest.MapFS{}
			for i := range files {
				text := job
				if i%10 == 0 {
					text = queue
				}
				tree[fmt.Sprintf("%d/%d.yaml", i/10, i)] = &fstest.MapFile{Data: fmt.Appendf(nil, text, i)}
			}
			root := filepath.Join(b.TempDir(), "repository")
			if err := os.CopyFS(root, tree); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				if code := cli.Main(b.Context(), "", []string{"check", "--local", "-R", "-f", root}, genericiooptions.IOStreams{Out: io.Discard, ErrOut: io.Discard}); code != 0 {
					b.Fatalf("exit code %d", code)
				}
			}
		})
	}
}
