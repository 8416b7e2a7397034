//go:build e2e

package e2e

import (
	"fmt"
	"strings"

	"k8s.io/utils/ptr"
)

func countsReplicas(c *controlPlane, d dice) {
	var rounds []*round
	for i := range 48 {
		r := newRound("replicas", i, 3+d.IntN(4))
		for _, node := range r.nodes {
			r.add("%s", d.node(node, r.name))
			if d.IntN(2) == 0 {
				r.addResident(node, d.app(), d.residentSpec())
			}
		}
		if d.IntN(6) == 0 {
			r.add("{apiVersion: v1, kind: ResourceQuota, metadata: {name: team, namespace: %s}, spec: {hard: {%s}}}",
				r.name, d.pick("pods: 5", "requests.nvidia.com/gpu: 10", "limits.cpu: 24"))
		}
		app := d.app()
		r.subject = d.workload(r.name, app, d.podSpec(app, r.name))
		if i%8 == 0 {
			d.useLocalVolumes(r)
		}
		rounds = append(rounds, r)
	}
	c.playCounts(rounds)
}

func (d dice) residentSpec() string {
	return fmt.Sprintf(`%s containers: [{name: main, image: main, %s resources: {limits: {cpu: %s, nvidia.com/gpu: %s}}}]`,
		d.sometimes(6, "affinity: {podAntiAffinity: {"+required+": [{"+d.podTerm(d.app())+"}]}},"),
		d.sometimes(6, "ports: [{containerPort: 80, hostPort: 8080}],"), d.pick("1", "4", "6"), d.pick("0", "1", "2"))
}

// useLocalVolumes makes the subject a StatefulSet whose pods each need a disk of their node.
func (d dice) useLocalVolumes(r *round) {
	r.add(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s},
		provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}`, r.name)
	for _, node := range r.nodes {
		for disk := range d.IntN(4) {
			r.add(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s-%d}, spec: {storageClassName: %s, accessModes: [ReadWriteOnce], capacity: {storage: %s},
				local: {path: /mnt}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [%[1]s]}]}]}}}}`,
				node, disk, r.name, d.pick("1Ti", "2Ti", "4Ti"))
		}
	}
	r.subject = fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: work, namespace: %s}, spec: {replicas: 5, podManagementPolicy: Parallel,
		selector: {matchLabels: {role: work}}, template: {metadata: {labels: {role: work, app: x}}, spec: {%s}},
		volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Ti}}}}]}}`,
		r.name, d.podSpec("x", r.name))
}

func countsDevices(c *controlPlane, d dice) {
	c.load(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {selectors: [{cel: {expression: 'device.driver == "gpu.example.com"'}}]}}`)
	var rounds []*round
	for i := range 32 {
		r := newRound("devices", i, 2+d.IntN(3))
		for _, node := range r.nodes {
			r.add(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {host: %[1]s, pool: %s}}, status: {allocatable: {cpu: %s, pods: 110}}}`, node, r.name, d.pick("12", "64"))
			d.addDevices(r, node)
		}
		source := "resourceClaimTemplateName"
		if d.IntN(6) == 0 {
			source = "resourceClaimName"
			r.add("{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpus, namespace: %s}, spec: %s}", r.name, d.claimSpec())
		} else {
			r.add("{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpus, namespace: %s}, spec: {spec: %s}}", r.name, d.claimSpec())
		}
		r.subject = d.workload(r.name, "x", fmt.Sprintf(`nodeSelector: {pool: %s}, resourceClaims: [{name: gpus, %s: gpus}],
			containers: [{name: main, image: main, resources: {limits: {cpu: 4}, claims: [{name: gpus}]}}]`, r.name, source))
		rounds = append(rounds, r)
	}
	c.playCounts(rounds)
}

// addDevices publishes a node's devices, of which another claim may hold one.
func (d dice) addDevices(r *round, node string) {
	var devices []string
	for i := range 1 + d.IntN(8) {
		devices = append(devices, fmt.Sprintf("{name: gpu-%d, attributes: {model: {string: %s}, numa: {int: %d}}, capacity: {memory: {value: %s}}}",
			i, d.pick("h100", "h100", "a100"), d.IntN(2), d.pick("40Gi", "80Gi")))
	}
	r.add(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %s},
		spec: {driver: gpu.example.com, nodeName: %[1]s, pool: {name: %[1]s, generation: 1, resourceSliceCount: 1}, devices: [%s]}}`, node, strings.Join(devices, ", "))
	if d.IntN(3) == 0 {
		r.add(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s, namespace: %s}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu}}]}},
			status: {allocation: {devices: {results: [{request: a, driver: gpu.example.com, pool: %[1]s, device: gpu-0}]}}}}`, node, r.name)
	}
}

func (d dice) claimSpec() string {
	requests := d.deviceRequest("a") + d.sometimes(3, ", "+d.deviceRequest("b"))
	constraints := d.sometimes(3, "constraints: [{matchAttribute: gpu.example.com/numa}],")
	// Such a claim can become an error once some devices are taken, and then the order of the nodes decides.
	if strings.Contains(requests, "All") && strings.Count(requests, "deviceClassName") > 1 {
		constraints = ""
	}
	return fmt.Sprintf("{devices: {%s requests: [%s]}}", constraints, requests)
}

// deviceRequest has no choice of all devices in a list, which the scheduler of v1.34.3 matches by another choice's selectors.
func (d dice) deviceRequest(name string) string {
	count := func() string { return d.pick("count: 1", "count: 1", "count: 2", "count: 3") }
	if d.IntN(4) == 0 {
		return fmt.Sprintf("{name: %s, firstAvailable: [{name: first, %s, %s}, {name: second, %s, %s}]}", name, d.deviceSort(), count(), d.deviceSort(), count())
	}
	return fmt.Sprintf("{name: %s, exactly: {%s, %s}}", name, d.deviceSort(), d.pick(count(), count(), count(), "allocationMode: All"))
}

func (d dice) deviceSort() string {
	expression := d.pick(`device.attributes["gpu.example.com"].model == "h100"`, `device.attributes["gpu.example.com"].model == "a100"`,
		`device.capacity["gpu.example.com"].memory.compareTo(quantity("64Gi")) >= 0`)
	return d.sometimes(2, "selectors: [{cel: {expression: '"+expression+"'}}], ") + "deviceClassName: gpu"
}

// playCounts holds the number of bound pods against the report's capacity.
func (c *controlPlane) playCounts(rounds []*round) {
	c.play(rounds, func(r *round) string {
		capacity := r.predicted.Capacity
		if capacity == nil || capacity.Fit == nil {
			c.t.Fatalf("no count of the pods that fit in %s", r)
		}
		if r.overbooked {
			return ""
		}
		least, most := *capacity.Fit, ptr.Deref(capacity.FitAtMost, *capacity.Fit)
		if r.bound() < least || r.bound() > most || int64(len(r.pods)) > capacity.Wanted {
			return fmt.Sprintf("we said %d to %d of %d, and %d of %d were bound", least, most, capacity.Wanted, r.bound(), len(r.pods))
		}
		return ""
	})
	partial, ranges := 0, 0
	for _, r := range rounds {
		if r.bound() > 0 && r.bound() < r.predicted.Capacity.Wanted {
			partial++
		}
		if r.predicted.Capacity.FitAtMost != nil {
			ranges++
		}
	}
	wantBothSides(c.t, "workloads fit in part", partial, len(rounds))
	if ranges > len(rounds)/3 {
		c.t.Errorf("%d of %d answers are only a range", ranges, len(rounds))
	}
}
