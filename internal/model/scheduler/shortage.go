package scheduler

import (
	"path"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Shortage is why the devices of a node do not meet a request.
type Shortage struct {
	Request *Request
	// OfClass, Selected, Usable and Free count the devices in reach: of the class, that also pass the
	// request's selectors, that have no taint against it, and that nobody holds.
	OfClass, Selected, Usable, Free int64
	// Taint is one of those that keep the request off a selected device.
	Taint DeviceTaint
	// Holdings are of the usable devices, and of those that overlap them.
	Holdings []*Holding
	// Together is set if each request can be met alone, but not all of them with their constraints.
	Together bool
	// Overlap says that usable devices are cut from the same counters as others, as MIG devices are from one GPU.
	Overlap bool
	// Invalid is a slice in reach whose devices consume the counter set Undefined, which their pool lacks.
	Invalid, Undefined string
}

// Shortage explains a node that fails. Of a request with several choices it counts for the first.
func (d *Devices) Shortage(node *Node) Shortage {
	search := d.searchOn(node)
	i := slices.IndexFunc(search.requests, func(request *Request) bool { return !search.enough(nil, request) })
	shortage := Shortage{Request: d.Requests[0], Together: i < 0}
	if i >= 0 {
		shortage.Request = search.requests[i]
	}
	var usable []*Device
	choice := shortage.Request.Choices[0]
	for i, device := range search.devices {
		if judgeAll(choice.ofClass, device) != selected {
			continue
		}
		shortage.OfClass++
		if judgeAll(choice.all, device) != selected {
			continue
		}
		shortage.Selected++
		if taint := choice.repelledBy(device); taint >= 0 {
			shortage.Taint = d.inventory.originOf(device, device.Taints[taint])
			continue
		}
		usable = append(usable, device)
		if !search.held[i] {
			shortage.Free++
		}
	}
	shortage.Usable = int64(len(usable))
	for _, device := range search.devices {
		overlaps := slices.ContainsFunc(usable, device.overlaps)
		if overlaps || slices.Contains(usable, device) {
			shortage.Holdings = append(shortage.Holdings, d.state.Holdings(device)...)
		}
		shortage.Overlap = shortage.Overlap || overlaps
		if device.slice.undefined != "" {
			shortage.Invalid, shortage.Undefined = device.slice.Name, device.slice.undefined
		}
	}
	return shortage
}

// blockers is nil if some of the devices are held by no single pod of the node.
func (d *Devices) blockers(node *Node) (holders []*Resident) {
	for _, holding := range d.Shortage(node).Holdings {
		holder := d.state.Resident(node.Name, holding.Pod.Namespace, holding.Pod.Name)
		if holder == nil {
			return nil
		}
		if !slices.Contains(holders, holder) {
			holders = append(holders, holder)
		}
	}
	return holders
}

// MetWithout reports whether a node meets the requests once some of its pods have ended.
func (d *Devices) MetWithout(node *Node, gone []*Resident) bool {
	defer d.state.Mark()()
	for _, resident := range gone {
		d.state.Retire(resident)
	}
	return d.test(node) == Passes
}

func (d *Device) overlaps(other *Device) bool {
	if d == other || len(d.ConsumesCounters) == 0 || d.Driver() != other.Driver() || d.slice.Spec.Pool.Name != other.slice.Spec.Pool.Name {
		return false
	}
	return slices.ContainsFunc(d.ConsumesCounters, func(own resourcev1.DeviceCounterConsumption) bool {
		return slices.ContainsFunc(other.ConsumesCounters, func(its resourcev1.DeviceCounterConsumption) bool { return its.CounterSet == own.CounterSet })
	})
}

// Offered returns, for each attribute and capacity that a choice's selectors name, the values that devices of its class have on some nodes.
func (d *Devices) Offered(choice *Choice, nodes []*Node) map[string]sets.Set[string] {
	offered, expressions := map[string]sets.Set[string]{}, strings.Join(choice.Selectors, " ")
	words := sets.New(strings.FieldsFunc(expressions, func(r rune) bool { return strings.ContainsRune(" \t\n.[]()'\"=!<>&|,", r) })...)
	note := func(qualified resourcev1.QualifiedName, value string) {
		if name := path.Base(string(qualified)); words.Has(name) && value != "" {
			if offered[name] == nil {
				offered[name] = sets.New[string]()
			}
			offered[name].Insert(value)
		}
	}
	for _, node := range nodes {
		for _, device := range d.state.DevicesOn(node) {
			if judgeAll(choice.ofClass, device) != selected {
				continue
			}
			for name, attribute := range device.Attributes {
				// The first byte is the value's type.
				if value := appendAttribute(nil, attribute); len(value) > 0 {
					note(name, string(value[1:]))
				}
			}
			for name, capacity := range device.Capacity {
				note(name, capacity.Value.String())
			}
		}
	}
	return offered
}

// Claimed counts the devices of its node that a pod holds through claims of its own.
func (s *State) Claimed(resident *Resident) (devices int64) {
	for _, device := range s.DevicesOn(resident.Node) {
		if slices.ContainsFunc(device.holdings, func(h *Holding) bool { return h.Pod == resident.Ref() }) {
			devices++
		}
	}
	return devices
}
