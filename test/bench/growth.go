//go:build unix

package main

import (
	"fmt"
	"io"
	"strings"
)

const (
	wideJobPods = 4096
	// mostGrowth is what ten times the input may cost.
	mostGrowth = 12
)

func (b *bench) listFile(name string, size int, write func(*list, int)) string {
	return b.input(fmt.Sprintf("%s-%d.json", name, size), func(out io.Writer) error {
		return writeItems(out, func(l *list) { write(l, size) })
	})
}

func (b *bench) loadAt(each load, size int) command {
	args := append([]string{b.plugin}, strings.Fields(each.line)...)
	return command{append(args, "--snapshot", b.listFile(each.name, size, each.write)), 0, each.answer(size)}
}

func (b *bench) growth(each load) error {
	used, err := b.compare(3*b.runs, b.loadAt(each, each.size), b.loadAt(each, each.size/10))
	if err != nil {
		return err
	}
	r := b.table.newRow(each.title, "a tenth of it")
	r.time("CPU", used[0].cpu, used[1].cpu, mostGrowth)
	r.ratio("output", "%.0f B", float64(used[0].outputBytes), float64(used[1].outputBytes), mostGrowth)
	return nil
}

// explainOn asks about one manifest, of which so many pods fit.
func (b *bench) explainOn(snapshot, name, manifest string, fit int) command {
	file := b.input(name+".json", func(out io.Writer) error {
		_, err := io.WriteString(out, manifest)
		return err
	})
	return command{[]string{b.plugin, "explain", "-f", file, "--snapshot", snapshot, "-o", "json"}, 0, map[string]int{fmt.Sprintf(`"fit": %d\b`, fit): 1}}
}

// wideJob has idle nodes, so that reading their pods does not hide the cost of placing.
func (b *bench) wideJob() error {
	idle := b.listFile("idle", fleetNodes, func(l *list, nodes int) {
		for i := range nodes {
			l.addNode(i)
		}
	})
	job := func(pods int) command {
		return b.explainOn(idle, fmt.Sprint("job-", pods), trainingJob(pods, wholeNode+", "+keptApart), pods)
	}
	used, err := b.compare(3*b.runs, job(wideJobPods), job(1))
	if err != nil {
		return err
	}
	b.table.newRow("explain a Job of 4,096 pods with an anti-affinity, on 5,000 nodes", "the same Job with one pod").time("CPU", used[0].cpu, used[1].cpu, 3)
	return nil
}

// deviceClaims also shows, without a limit, a cluster that has no pods, where the plain pod has next to nothing to read.
func (b *bench) deviceClaims() error {
	const agentsPerNode = 4
	if err := b.deviceClaim("explain a pod with a device claim, on 5,000 nodes of 8 devices and 4 pods", agentsPerNode, 2); err != nil {
		return err
	}
	return b.deviceClaim("the same on nodes without pods", 0, noLimit)
}

func (b *bench) deviceClaim(work string, podsPerNode int, most float64) error {
	const claims = `"restartPolicy": "Never", "resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "gpus"}],
		"containers": [{"name": "main", "image": "train", "resources": {"claims": [{"name": "gpus"}]}}]`
	snapshot := b.listFile(fmt.Sprint("devices-", podsPerNode), fleetNodes, func(l *list, nodes int) { deviceFleet(l, nodes, podsPerNode) })
	pod := func(name, spec string) command {
		made := b.explainOn(snapshot, name, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train", "namespace": "ml"}, "spec": {`+spec+`}}`, 1)
		made.lines = map[string]int{`^\s+"node-\d+",?$`: fleetNodes, `"outcome": "(unknown|block)"`: 0}
		return made
	}
	used, err := b.compare(3*b.runs, pod("claiming-pod", claims), pod("plain-pod", wholeNode))
	if err != nil {
		return err
	}
	b.table.newRow(work, "a plain GPU pod there").time("CPU", used[0].cpu, used[1].cpu, most)
	return nil
}
