//go:build unix

package main

import (
	"fmt"
	"io"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	corpusSize            = 10_000
	fleetNodes, fleetPods = 5000, 150_000
	liveNodes, livePods   = 1000, 20_000
	backlogPods           = backlogTemplates * backlogReplicas
	// fleetExtras counts the namespaces, the free node and the pending pod.
	fleetExtras = teams + 3
)

func (b *bench) corpusFile(manifests int) string {
	return b.input(fmt.Sprintf("corpus-%d.yaml", manifests), func(out io.Writer) error { return writeCorpus(out, manifests) })
}

func (b *bench) fleetFile(nodes, pods int) string {
	return b.input(fmt.Sprintf("fleet-%d-%d.json", nodes, pods), func(out io.Writer) error { return writeList(out, fleet(nodes, pods)) })
}

func (b *bench) check(manifests int) command {
	faulty := manifests / faultyEvery
	return command{[]string{b.plugin, "check", "--local", "-f", b.corpusFile(manifests)}, min(faulty, 1), map[string]int{
		`^\S+:\d+: `: faulty, `^\S+:\d+: deny kueue/flavor-schema: `: faulty, fmt.Sprintf(`^Checked %d objects`, manifests+contextObjects): 1,
	}}
}

func (b *bench) explainPending(nodes int, flags ...string) command {
	args := append([]string{b.plugin, "explain", "pod", "pending", "-n", "ml"}, flags...)
	return command{args, 0, map[string]int{fmt.Sprintf(`Fits +1 of %d nodes: %s$`, nodes+1, freeNode): 1}}
}

// onlyRead has kubectl read a file and do next to nothing with it.
func (b *bench) onlyRead(file string, objects int) command {
	return command{[]string{b.kubectl(), "label", "--local", "-f", file, "x=y", "-o", "name"}, 0, map[string]int{`/`: objects}}
}

func (b *bench) largeCheck() error {
	schemas, err := b.writeSchemas()
	if err != nil {
		return err
	}
	location := filepath.Join(schemas, "{{.ResourceKind}}.json")
	peer := command{
		[]string{b.kubeconform, "-schema-location", location, "-ignore-missing-schemas", "-summary", b.corpusFile(corpusSize)}, 0,
		map[string]int{fmt.Sprintf(`Valid: %d, Invalid: 0, Errors: 0, Skipped: %d`, corpusSize, contextObjects): 1},
	}
	used, err := b.compare(3*b.runs, b.check(corpusSize), peer, b.check(corpusSize/10))
	if err != nil {
		return err
	}
	r := b.table.newRow("check 10,000 manifests", "kubeconform")
	r.time("CPU", used[0].cpu, used[1].cpu, 1)
	r.amount("peak MiB", used[0].peakMiB, used[1].peakMiB, 160)
	b.table.newRow("", "a tenth of it").time("CPU", used[0].cpu, used[2].cpu, mostGrowth)
	return nil
}

func (b *bench) smallCheck() error {
	used, err := b.compare(15*b.runs, b.check(1), b.onlyRead(b.corpusFile(1), 1+contextObjects))
	if err != nil {
		return err
	}
	b.table.newRow("check 1 manifest", "kubectl label --local").time("CPU", used[0].cpu, used[1].cpu, 0.8)
	return nil
}

func (b *bench) largeSnapshot() error {
	whole, tenth := b.fleetFile(fleetNodes, fleetPods), b.fleetFile(fleetNodes/10, fleetPods/10)
	used, err := b.compare(b.runs, b.explainPending(fleetNodes, "--snapshot", whole), b.explainPending(fleetNodes/10, "--snapshot", tenth),
		b.onlyRead(whole, fleetNodes+fleetPods+fleetExtras))
	if err != nil {
		return err
	}
	r := b.table.newRow("explain a pod, snapshot of 5,000 nodes and 150,000 pods", "kubectl label --local")
	r.time("CPU", used[0].cpu, used[2].cpu, 0.15)
	r.amount("peak MiB", used[0].peakMiB, used[2].peakMiB, 450)
	b.table.newRow("", "a tenth of it").time("CPU", used[0].cpu, used[1].cpu, mostGrowth)
	return nil
}

func (b *bench) nodeReport() error {
	whole := b.fleetFile(fleetNodes, fleetPods)
	const gpuNodes = fleetNodes / 5
	nodes := command{[]string{b.plugin, "explain", "nodes", "--snapshot", whole}, 0, map[string]int{fmt.Sprintf(`^%d of %d GPUs are free`, gpuNodes*4+8, gpuNodes*8+8): 1}}
	used, err := b.compare(b.runs, nodes, b.explainPending(fleetNodes, "--snapshot", whole))
	if err != nil {
		return err
	}
	b.table.newRow("explain nodes, on that snapshot", "explaining one pod there").time("CPU", used[0].cpu, used[1].cpu, 1.5)
	return nil
}

func (b *bench) writtenSnapshot() error {
	for _, format := range []string{"json", "yaml"} {
		args := []string{b.plugin, "snapshot", "-A", "-o", format, "--snapshot", b.fleetFile(fleetNodes, fleetPods)}
		used, err := b.run(command{args, 0, map[string]int{`name"?: ?"?service-\d+`: fleetPods}})
		if err != nil {
			return err
		}
		b.table.newRow("snapshot -A -o "+format+", of that snapshot", "").amount("peak MiB", used.peakMiB, 0, 768)
	}
	return nil
}

// live measures on a cluster that it fills.
func (b *bench) live() error {
	if err := b.livePod(); err != nil {
		return err
	}
	return b.liveBacklog()
}

func (b *bench) livePod() error {
	if err := b.storeFile(b.fleetFile(liveNodes, livePods)); err != nil {
		return err
	}
	peer := command{[]string{b.kubectl(), "get", "nodes,pods", "-A", "-o", "json"}, 0, map[string]int{`"kind": "(Node|Pod)"`: liveNodes + livePods + 2}}
	used, err := b.compare(b.runs, b.explainPending(liveNodes), peer)
	if err != nil {
		return err
	}
	b.table.newRow("explain a pod, live, 1,000 nodes and 20,000 pods", "kubectl get nodes,pods -A -o json").time("wall", used[0].wall, used[1].wall, 0.3)
	return nil
}

// liveBacklog adds to the cluster that livePod has filled.
func (b *bench) liveBacklog() error {
	if err := b.client.CoreV1().Pods("ml").Delete(b.ctx, "pending", metav1.DeleteOptions{}); err != nil {
		return err
	}
	if err := b.store(backlog()); err != nil {
		return err
	}
	all := command{[]string{b.plugin, "explain", "pods", "-A"}, 0, map[string]int{
		fmt.Sprintf(`^%d of %d pods need a look`, backlogPods, backlogPods+livePods): 1,
		// The templates ask for one of four numbers of GPUs, or for a type that no node has.
		`^200\tplacement/busy\t`: 4, `^200\tplacement/no-node\t`: 1,
	}}
	one := command{[]string{b.plugin, "explain", "pod", "waiting-0-0", "-n", "ml"}, 0, map[string]int{`placement/busy`: 1}}
	used, err := b.compare(3*b.runs, all, one)
	if err != nil {
		return err
	}
	requests, err := b.countRequests(all, one)
	if err != nil {
		return err
	}
	r := b.table.newRow("explain pods -A, live, 1,000 more that are pending", "explain one of them")
	r.time("wall", used[0].wall, used[1].wall, 3)
	r.time("CPU", used[0].cpu, used[1].cpu, 3)
	r.amount("requests", requests[0], requests[1], requests[1])
	return nil
}
