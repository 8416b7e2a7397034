package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	dracel "k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// devices is what has changed about the devices since they were read.
type devices struct {
	// retired are the pods whose own claims have gone with them.
	retired map[cluster.Ref]bool
	// allocated are the devices of each shared claim that a placed pod has had allocated.
	allocated map[cluster.Ref][]*Device
	// imitated are the devices of nodes that were added.
	imitated map[*Node]*imitation
}

// Device is one device of a ResourceSlice.
type Device struct {
	*resourcev1.Device
	slice    *slice
	holdings []*Holding
}

// Driver is the name of the driver that publishes it.
func (d *Device) Driver() string { return d.slice.Spec.Driver }

// Local reports whether it is in the reach of one node only.
func (d *Device) Local() bool { return d.slice.Spec.NodeName != nil || d.NodeName != nil }

func (d *Device) id() structured.DeviceID {
	return structured.MakeDeviceID(d.Driver(), d.slice.Spec.Pool.Name, d.Name)
}

// Holding is a claim to which a device is allocated.
type Holding struct {
	Claim cluster.Ref
	// Pod is the claim's only user. It has no name if there are none or several.
	Pod cluster.Ref
	// New is set if a pod that was placed holds it.
	New    bool
	result resourcev1.DeviceRequestAllocationResult
}

// slice is a ResourceSlice of its pool's newest generation.
type slice struct {
	// ResourceSlice is as the allocator is to see it.
	*resourcev1.ResourceSlice
	devices []*Device
	// incomplete says that its pool lacks a slice, and twice names a device that the pool lists twice.
	incomplete bool
	twice      string
	// undefined is a counter set that one of its devices consumes, and that its whole pool lacks.
	undefined string
	// plain says that its devices have nothing that needs a feature gate, so that only their attributes tell them apart.
	plain bool
}

// inventory is the cluster's devices.
type inventory struct {
	byNode map[string][]*slice
	// floating are the slices that name no node.
	floating   []*slice
	taintRules []*resourcev1.DeviceTaintRule
	// slow are the claims whose search has run out of time.
	slow sets.Set[cluster.Ref]
	// unknown are the kinds that are not wholly in view, or the slice that is malformed.
	unknown  []cluster.Ref
	features structured.Features
	// names are those of all attributes and capacities.
	names     sets.Set[resourcev1.QualifiedName]
	selectors map[string]*selector
	compiler  *dracel.Cache
}

type inventoryKey struct{ state *State }

func (s *State) inventory() *inventory {
	return cluster.Memo(s.view, inventoryKey{s}, s.readInventory)
}

func (s *State) readInventory() *inventory {
	inv := &inventory{
		byNode: map[string][]*slice{}, names: sets.New[resourcev1.QualifiedName](), selectors: map[string]*selector{}, slow: sets.New[cluster.Ref](),
		features: structured.Features{AdminAccess: true, PrioritizedList: true},
	}
	published, complete := listV1[resourcev1.ResourceSlice](s.view, kinds.DeviceSlice)
	if !complete || (len(published) > 0 && !s.view.Holds(cluster.Ref{Kind: kinds.DeviceSlice}, "spec")) {
		inv.unknown = append(inv.unknown, unreadSlice(s.view))
	}
	if len(published) > 0 {
		inv.readTaintRules(s.view)
	}
	claims, complete := listV1[resourcev1.ResourceClaim](s.view, kinds.DeviceClaim)
	if !complete {
		inv.unknown = append(inv.unknown, cluster.Ref{Kind: kinds.DeviceClaim})
	}
	holdings := map[[3]string][]*Holding{}
	for _, claim := range claims {
		for _, holding := range holdingsOf(claim) {
			id := [3]string{holding.result.Driver, holding.result.Pool, holding.result.Device}
			holdings[id] = append(holdings[id], holding)
		}
	}
	for _, pool := range poolsOf(published) {
		for _, each := range inv.readPool(pool, s.options.SkipsIncompletePools) {
			inv.shelve(each)
			for _, device := range each.devices {
				device.holdings = slices.Clip(holdings[[3]string{device.Driver(), each.Spec.Pool.Name, device.Name}])
			}
		}
	}
	const expressions = 100
	inv.compiler = dracel.NewCache(expressions, dracel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: inv.features.ListTypeAttributes})
	return inv
}

// unreadSlice names a slice that is malformed, or else the list.
func unreadSlice(view *cluster.View) cluster.Ref {
	for _, object := range view.All(cluster.Query{Kind: kinds.DeviceSlice}) {
		if asV1[resourcev1.ResourceSlice](view, object) == nil {
			return cluster.RefOf(object)
		}
	}
	return cluster.Ref{Kind: kinds.DeviceSlice}
}

func (inv *inventory) shelve(each *slice) {
	node := ptr.Deref(each.Spec.NodeName, "")
	if node == "" {
		inv.floating = append(inv.floating, each)
		return
	}
	inv.byNode[node] = append(inv.byNode[node], each)
}

// poolsOf returns the slices of each pool's newest generation.
func poolsOf(published []*resourcev1.ResourceSlice) (pools [][]*resourcev1.ResourceSlice) {
	position := map[[2]string]int{}
	for _, each := range published {
		key := [2]string{each.Spec.Driver, each.Spec.Pool.Name}
		i, known := position[key]
		switch {
		case !known:
			position[key] = len(pools)
			pools = append(pools, []*resourcev1.ResourceSlice{each})
		case each.Spec.Pool.Generation > pools[i][0].Spec.Pool.Generation:
			pools[i] = []*resourcev1.ResourceSlice{each}
		case each.Spec.Pool.Generation == pools[i][0].Spec.Pool.Generation:
			pools[i] = append(pools[i], each)
		}
	}
	return pools
}

func (inv *inventory) readPool(pool []*resourcev1.ResourceSlice, skipIncomplete bool) (read []*slice) {
	incomplete, twice := int64(len(pool)) < pool[0].Spec.Pool.ResourceSliceCount, ""
	names := sets.New[string]()
	counterSets := counterSetsOf(pool)
	for _, published := range pool {
		published = inv.withRuleTaints(published)
		each := &slice{ResourceSlice: published, incomplete: incomplete, plain: len(published.Spec.SharedCounters) == 0}
		read = append(read, each)
		for i := range published.Spec.Devices {
			device := &Device{Device: &published.Spec.Devices[i], slice: each}
			if names.Has(device.Name) {
				twice = device.Name
			}
			names.Insert(device.Name)
			for _, consumed := range device.ConsumesCounters {
				if !incomplete && !slices.Contains(counterSets, consumed.CounterSet) {
					each.undefined = consumed.CounterSet
				}
			}
			each.plain = inv.note(device) && each.plain
			if !incomplete || !skipIncomplete {
				each.devices = append(each.devices, device)
			}
		}
		inv.features.PartitionableDevices = inv.features.PartitionableDevices || len(published.Spec.SharedCounters) > 0
	}
	for _, each := range read {
		each.twice = twice
	}
	return read
}

func counterSetsOf(pool []*resourcev1.ResourceSlice) (names []string) {
	for _, published := range pool {
		for _, set := range published.Spec.SharedCounters {
			names = append(names, set.Name)
		}
	}
	return names
}

// note records a device's names, and the gates that its fields show to be on. It reports whether it needs none.
func (inv *inventory) note(device *Device) (plain bool) {
	plain = true
	shows := func(gate *bool, used bool) {
		*gate, plain = *gate || used, plain && !used
	}
	for name, attribute := range device.Attributes {
		inv.names.Insert(name)
		scalar := attribute.StringValue != nil || attribute.IntValue != nil || attribute.BoolValue != nil || attribute.VersionValue != nil
		shows(&inv.features.ListTypeAttributes, !scalar)
	}
	for name := range device.Capacity {
		inv.names.Insert(name)
	}
	shows(&inv.features.DeviceTaints, len(device.Taints) > 0)
	shows(&inv.features.PartitionableDevices, len(device.ConsumesCounters) > 0 || ptr.Deref(device.slice.Spec.PerDeviceNodeSelection, false))
	shows(&inv.features.ConsumableCapacity, ptr.Deref(device.AllowMultipleAllocations, false))
	shows(&inv.features.DeviceBindingAndStatus, len(device.BindingConditions) > 0 || device.BindsToNode != nil)
	return plain
}

func holdingsOf(claim *resourcev1.ResourceClaim) (holdings []*Holding) {
	if claim.Status.Allocation == nil {
		return nil
	}
	holder := Holding{Claim: cluster.Ref{Kind: kinds.DeviceClaim, Namespace: claim.Namespace, Name: claim.Name}}
	if users := claim.Status.ReservedFor; len(users) == 1 {
		holder.Pod = cluster.Ref{Kind: kinds.Pod, Namespace: claim.Namespace, Name: users[0].Name}
	}
	for _, result := range claim.Status.Allocation.Devices.Results {
		if !ptr.Deref(result.AdminAccess, false) {
			holder.result = result
			holdings = append(holdings, new(holder))
		}
	}
	return holdings
}

// slicesOn returns the slices that can have devices in a node's reach.
func (s *State) slicesOn(inv *inventory, node *Node) []*slice {
	found := slices.Clip(inv.byNode[node.Name])
	found = append(found, s.devices.imitated[node].slicesOf(inv, node)...)
	for _, each := range inv.floating {
		if ptr.Deref(each.Spec.PerDeviceNodeSelection, false) || reaches(node, nil, each.Spec.AllNodes, each.Spec.NodeSelector) {
			found = append(found, each)
		}
	}
	return found
}

func reaches(node *Node, name *string, all *bool, selector *corev1.NodeSelector) bool {
	matches, err := structured.NodeMatches(structured.Features{}, node.Node, ptr.Deref(name, ""), ptr.Deref(all, false), selector)
	return matches && err == nil
}

func devicesIn(node *Node, published []*slice) (found []*Device) {
	for _, each := range published {
		perDevice := ptr.Deref(each.Spec.PerDeviceNodeSelection, false)
		for _, device := range each.devices {
			if !perDevice || reaches(node, device.NodeName, device.AllNodes, device.NodeSelector) {
				found = append(found, device)
			}
		}
	}
	return found
}

// DevicesOn returns the devices in a node's reach.
func (s *State) DevicesOn(node *Node) []*Device {
	return devicesIn(node, s.slicesOn(s.inventory(), node))
}

// Holdings returns the claims that hold a device, or a share of it.
func (s *State) Holdings(device *Device) []*Holding {
	if len(s.devices.retired) == 0 {
		return device.holdings
	}
	return slices.DeleteFunc(slices.Clone(device.holdings), func(h *Holding) bool { return s.devices.retired[h.Pod] })
}

// held reports whether a claim has all of a device.
func (s *State) held(device *Device) bool {
	return slices.ContainsFunc(s.Holdings(device), func(h *Holding) bool { return h.result.ShareID == nil })
}
