package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Devices is all the claims of a pod that have no devices yet. They have to be met together on the node.
type Devices struct {
	at
	Requests []*Request

	state     *State
	inventory *inventory
	claims    []deviceClaim
	classes   classLister
	// outcomes are by what tells the devices of one node from those of another.
	outcomes map[string]*outcome
	// anyDoubt is set once the answer for some node is not certain.
	anyDoubt bool
	// consumable says that a claim has a field which shows the gate for consumable capacity to be on.
	consumable bool
}

// Request is one request of a claim. Any one of its choices meets it.
type Request struct {
	// Claim is the claim or its template. For an extended resource it is the DeviceClass.
	Claim   cluster.Ref
	Name    string
	Choices []*Choice
	// Template is what a claim that exists was made from, if anything. Resource is set for an extended resource.
	Template cluster.Ref
	Resource corev1.ResourceName
	claim    int
}

// Source names the object in which the request is written. That of a claim which exists cannot be changed.
func (r *Request) Source() cluster.Ref { return cmp.Or(r.Template, r.Claim) }

// Choice is one way to meet a request.
type Choice struct {
	Class string
	// Count is zero if all devices that pass are asked for.
	Count int64
	// Selectors are the request's own expressions.
	Selectors []string
	Admin     bool

	// name is as the constraints of a claim have it.
	name         string
	ofClass, all []*selector
	tolerations  []resourcev1.DeviceToleration
	// sized says that it asks for an amount of a capacity.
	sized bool
}

// Doubt is why it is not known whether devices can be allocated on a node.
type Doubt struct {
	Node  string
	Claim cluster.Ref
	// TimedOut is set if the search took too long. Otherwise a selector fails on only some devices, so that their order decides.
	TimedOut bool
}

// classLister gives the allocator the classes that a pod names.
type classLister map[string]*resourcev1.DeviceClass

func (l classLister) List() ([]*resourcev1.DeviceClass, error) {
	return slices.Collect(maps.Values(l)), nil
}

func (l classLister) Get(name string) (*resourcev1.DeviceClass, error) { return l[name], nil }

func filterDevices(c *Check) {
	wanted := &Devices{state: c.state, classes: classLister{}, outcomes: map[string]*outcome{}}
	for _, claim := range append(c.state.deviceClaims(c.Pod), c.extendedClaims()...) {
		switch {
		case claim.presence == cluster.Absent:
			c.add(&Unusable{at: claim.at, Problem: Missing, Object: claim.ref})
		case claim.presence == cluster.Unknown:
			c.notInView(claim.ref)
		case claim.allocation == nil:
			wanted.addClaim(c, claim)
		case claim.allocation.NodeSelector != nil:
			reach := claim.allocation.NodeSelector.NodeSelectorTerms
			c.add(&Reach{claim.at, claim.ref, reach, matcher(reach)})
		}
	}
	if len(wanted.Requests) == 0 {
		return
	}
	for _, ref := range wanted.inventory.unknown {
		c.notInView(ref)
	}
	// Files are taken at their word for devices if they have any, as they are for nodes.
	unseen := slices.ContainsFunc(wanted.inventory.unknown, func(ref cluster.Ref) bool { return ref.Kind == kinds.DeviceSlice })
	if !unseen || (c.state.view.Local() && len(wanted.inventory.byNode)+len(wanted.inventory.floating) > 0) {
		c.add(wanted)
	}
}

// addClaim takes a claim in only if all that it names is in view and usable.
func (d *Devices) addClaim(c *Check, claim deviceClaim) {
	d.inventory = c.state.inventory()
	var requests []*Request
	for _, written := range claim.spec.Devices.Requests {
		request := &Request{Claim: claim.ref, Name: written.Name, Choices: choicesOf(written), Template: claim.template, Resource: claim.resource, claim: len(d.claims)}
		for _, choice := range request.Choices {
			if !d.compile(c, claim, choice) {
				return
			}
			d.consumable = d.consumable || choice.sized
		}
		if len(request.Choices) > 0 {
			requests = append(requests, request)
		}
	}
	for _, constraint := range claim.spec.Devices.Constraints {
		d.consumable = d.consumable || constraint.DistinctAttribute != nil
	}
	d.at = cmp.Or(d.at, claim.at)
	d.claims, d.Requests = append(d.claims, claim), append(d.Requests, requests...)
	c.binds = c.binds || claim.shared
}

func choicesOf(request resourcev1.DeviceRequest) (choices []*Choice) {
	if exact := request.Exactly; exact != nil {
		choices = append(choices, &Choice{
			name: request.Name, Class: exact.DeviceClassName, Count: exact.Count, Selectors: expressionsOf(exact.Selectors), Admin: ptr.Deref(exact.AdminAccess, false),
			tolerations: exact.Tolerations, sized: exact.Capacity != nil,
		})
	}
	for _, each := range request.FirstAvailable {
		choices = append(choices, &Choice{
			name: request.Name + "/" + each.Name, Class: each.DeviceClassName, Count: each.Count, Selectors: expressionsOf(each.Selectors),
			tolerations: each.Tolerations, sized: each.Capacity != nil,
		})
	}
	return choices
}

func expressionsOf(selectors []resourcev1.DeviceSelector) (expressions []string) {
	for _, each := range selectors {
		if each.CEL != nil {
			expressions = append(expressions, each.CEL.Expression)
		}
	}
	return expressions
}

func (d *Devices) compile(c *Check, claim deviceClaim, choice *Choice) (usable bool) {
	ref := cluster.Ref{Kind: kinds.DeviceClass, Name: choice.Class}
	class, presence := getV1[resourcev1.DeviceClass](c.state.view, ref)
	if presence == cluster.Absent {
		c.add(&Unusable{at: claim.at, Problem: RelatedMissing, Object: claim.ref, Related: ref, Request: choice.name})
		return false
	}
	if presence == cluster.Unknown || !c.state.view.Holds(ref, "spec.selectors") {
		c.notInView(ref)
		return false
	}
	d.classes[class.Name] = class
	ofClass := expressionsOf(class.Spec.Selectors)
	for i, expression := range slices.Concat(ofClass, choice.Selectors) {
		compiled := d.inventory.selector(expression)
		if compiled.Error != nil {
			fault := &Unusable{at: claim.at, Problem: BadSelector, Object: claim.ref, Request: choice.name, Message: compiled.Error.Detail}
			if i < len(ofClass) {
				fault.Object = ref
			}
			c.add(fault)
			return false
		}
		choice.all = append(choice.all, compiled)
	}
	choice.ofClass = choice.all[:len(ofClass)]
	return true
}

type servedKey struct {
	state *State
	name  corev1.ResourceName
}

// classServing returns the DeviceClass that serves an extended resource, or "". A server whose gate is off drops the field.
func (c *Check) classServing(name corev1.ResourceName) string {
	if class, implicit := strings.CutPrefix(string(name), resourcev1.ResourceDeviceClassPrefix); implicit {
		return class
	}
	if !IsExtended(name) || c.Pod.Spec.NodeName != "" {
		return ""
	}
	s := c.state
	find := func() string {
		classes, _ := listV1[resourcev1.DeviceClass](s.view, kinds.DeviceClass)
		slices.SortStableFunc(classes, func(a, b *resourcev1.DeviceClass) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
		for _, class := range classes {
			if ptr.Deref(class.Spec.ExtendedResourceName, "") == string(name) {
				return class.Name
			}
		}
		return ""
	}
	return cluster.Memo(s.view, servedKey{s, name}, func() string {
		// Where a device plugin offers the resource, no answer hangs on the classes.
		if slices.ContainsFunc(s.Nodes[:s.read], func(node *Node) bool { return node.Allocatable.Of(name) > 0 }) {
			return cluster.Optional(s.view, find)
		}
		return find()
	})
}

func (c *Check) extendedClaims() (claims []deviceClaim) {
	for _, constraint := range c.Constraints {
		served, ok := constraint.(*Resource)
		if !ok || served.Class == "" {
			continue
		}
		exact := &resourcev1.ExactDeviceRequest{DeviceClassName: served.Class, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: served.Need.Value}
		claims = append(claims, deviceClaim{
			at: served.at, ref: cluster.Ref{Kind: kinds.DeviceClass, Name: served.Class}, presence: cluster.Found, resource: served.Need.Resource,
			spec: &resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: string(served.Need.Resource), Exactly: exact}}}},
		})
	}
	return claims
}

func (d *Devices) test(node *Node) Standing {
	search := d.searchOn(node)
	switch found := search.run(); {
	case found.met:
		return Passes
	case found.fault == nil && search.withAllFree() && search.run().met:
		return Busy
	}
	return Fails
}

// CouldMeet reports whether a node has the devices, be they free or held.
func (d *Devices) CouldMeet(node *Node) bool { return d.test(node) != Fails }

// DoubtAmong returns why it is not certain that one of some nodes passes, or nil.
func (d *Devices) DoubtAmong(nodes []*Node) *Doubt {
	if !d.anyDoubt {
		return nil
	}
	for _, node := range nodes {
		if doubt := d.searchOn(node).run().doubt; doubt != nil {
			return &Doubt{Node: node.Name, Claim: doubt.Claim, TimedOut: doubt.TimedOut}
		}
	}
	return nil
}

func (d *Devices) take(node *Node) {
	search := d.searchOn(node)
	for _, got := range search.run().allocated {
		device, claim := search.devices[got.device], d.claims[got.claim]
		if claim.shared {
			setEntry(d.state, &d.state.devices.allocated, claim.ref, append(slices.Clip(d.state.devices.allocated[claim.ref]), device))
		}
		if !ptr.Deref(got.result.AdminAccess, false) {
			push(d.state, &device.holdings, &Holding{Claim: claim.ref, New: true, result: got.result})
		}
	}
}

// allocationError returns the first error on a node that passes all other filters, since the scheduler searches no other.
func (e *Evaluation) allocationError() *Unusable {
	wanted := First[*Devices](e.Constraints)
	if wanted == nil || e.Unusable() != nil {
		return nil
	}
	for _, node := range NodesOf(e.Where(func(r *Rejection) bool { return len(r.Failures) == 1 && r.Fails(wanted) })) {
		if fault := wanted.searchOn(node).run().fault; fault != nil {
			return fault
		}
	}
	return nil
}
