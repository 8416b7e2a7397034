package scheduler

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// searchTime bounds the allocator on one node. After one timeout its claim is not searched for again.
const searchTime = 2 * time.Second

// search is the allocation of a pod's devices on one node.
type search struct {
	*Devices
	node     *Node
	slices   []*slice
	devices  []*Device
	requests []*Request
	// verdicts and held are by the index of the device.
	verdicts map[*Choice][]verdict
	held     []bool
	// allFree leaves out what other claims hold. Unreachable is set if a shared claim has its devices elsewhere.
	allFree, unreachable bool
}

// outcome is how a search ends.
type outcome struct {
	met       bool
	allocated []allocated
	// fault is an error, which stops the pod on all nodes.
	fault *Unusable
	// doubt is set if the node is only taken to pass.
	doubt *Doubt
}

type allocated struct {
	claim, device int
	result        resourcev1.DeviceRequestAllocationResult
}

func (d *Devices) searchOn(node *Node) *search {
	s := &search{Devices: d, node: node, slices: d.state.slicesOn(d.inventory, node), verdicts: map[*Choice][]verdict{}}
	s.devices = devicesIn(node, s.slices)
	s.held = make([]bool, len(s.devices))
	for i, device := range s.devices {
		s.held[i] = d.state.held(device)
	}
	for _, request := range d.Requests {
		claim := d.claims[request.claim]
		if has := d.state.devices.allocated[claim.ref]; has != nil && claim.shared {
			s.unreachable = s.unreachable || slices.ContainsFunc(has, func(device *Device) bool { return !slices.Contains(s.devices, device) })
		} else if claim.resource == "" || node.Allocatable.Of(claim.resource) == 0 {
			s.addRequest(request)
		}
	}
	return s
}

func (s *search) addRequest(request *Request) {
	s.requests = append(s.requests, request)
	for _, choice := range request.Choices {
		verdicts := make([]verdict, len(s.devices))
		for i, device := range s.devices {
			verdicts[i] = judgeAll(choice.all, device)
		}
		s.verdicts[choice] = verdicts
	}
}

// withAllFree turns the search into one in which nothing is held, and reports whether that is another search.
func (s *search) withAllFree() bool {
	clear(s.held)
	s.allFree = true
	return slices.ContainsFunc(s.devices, func(device *Device) bool { return len(s.state.Holdings(device)) > 0 })
}

func (s *search) run() *outcome {
	if s.unreachable || len(s.requests) == 0 {
		return &outcome{met: !s.unreachable}
	}
	if fault := s.poolFault(); fault != nil {
		return &outcome{fault: fault}
	}
	errs, alwaysErrs := s.errors()
	if errs != nil && !alwaysErrs {
		return s.inDoubt(errs, false)
	}
	plain := !slices.ContainsFunc(s.slices, func(each *slice) bool { return !each.plain })
	if !plain || errs != nil || s.consumable {
		return s.allocate(errs)
	}
	shape := s.shape()
	if s.outcomes[shape] == nil {
		s.outcomes[shape] = s.allocate(nil)
	}
	return s.outcomes[shape]
}

func (s *search) inDoubt(request *Request, timedOut bool) *outcome {
	s.anyDoubt = true
	if timedOut {
		s.inventory.slow.Insert(request.Source())
	}
	return &outcome{met: true, doubt: &Doubt{Claim: request.Claim, TimedOut: timedOut}}
}

func (s *search) poolFault() *Unusable {
	for _, each := range s.slices {
		fault := &Unusable{at: s.at, Object: cluster.Ref{Kind: kinds.DeviceSlice, Name: each.Name}}
		for _, request := range s.requests {
			usable := func(choice *Choice) bool {
				return slices.ContainsFunc(each.devices, func(device *Device) bool { return judgeAll(choice.all, device) == selected })
			}
			takesAll := slices.ContainsFunc(request.Choices, func(choice *Choice) bool { return choice.Count == 0 })
			fault.Related, fault.Request = request.Claim, request.Name
			switch {
			case each.twice != "" && (takesAll || slices.ContainsFunc(request.Choices, usable)):
				fault.Problem, fault.Message = InvalidPool, each.twice
				return fault
			case each.incomplete && takesAll:
				fault.Problem = IncompletePool
				return fault
			}
		}
	}
	return nil
}

// errors returns a request whose selectors fail on a device that the allocator may look at,
// and whether it is sure to: that is so unless it could be content with other devices first.
func (s *search) errors() (request *Request, certain bool) {
	for _, request := range s.requests {
		for _, choice := range request.Choices {
			var counts [erred + 1]int64
			for i, found := range s.verdicts[choice] {
				if !s.held[i] || choice.Admin || choice.Count == 0 {
					counts[found]++
				}
			}
			if counts[erred] > 0 {
				return request, choice.Count == 0 || counts[selected] < choice.Count
			}
		}
	}
	return nil, false
}

// shape is equal for nodes whose devices differ in nothing that the requests can tell.
func (s *search) shape() string {
	var shape []byte
	for _, request := range s.requests {
		shape = append(shape, '|', byte(request.claim))
		for _, choice := range request.Choices {
			for i, found := range s.verdicts[choice] {
				if s.held[i] {
					found += erred + 1
				}
				shape = append(shape, byte(found))
			}
		}
	}
	for _, claim := range s.claims {
		for _, constraint := range claim.spec.Devices.Constraints {
			for _, group := range s.groupsBy(*cmp.Or(constraint.MatchAttribute, constraint.DistinctAttribute, new(resourcev1.FullyQualifiedName))) {
				shape = binary.AppendVarint(shape, int64(group))
			}
		}
	}
	return string(shape)
}

// groupsBy gives each device the index of the first that has the same value of an attribute, or -1 if it has none.
func (s *search) groupsBy(name resourcev1.FullyQualifiedName) []int {
	groups, first := make([]int, len(s.devices)), map[string]int{"": -1}
	for i, device := range s.devices {
		value := string(appendAttribute(nil, attributeOf(device, name)))
		if _, seen := first[value]; !seen {
			first[value] = i
		}
		groups[i] = first[value]
	}
	return groups
}

// constrainsAll reports whether a claim with constraints asks for all devices. One that breaks a constraint is then an error.
func (s *search) constrainsAll() bool {
	return slices.ContainsFunc(s.requests, func(request *Request) bool {
		takesAll := slices.ContainsFunc(request.Choices, func(choice *Choice) bool { return choice.Count == 0 })
		return takesAll && len(s.claims[request.claim].spec.Devices.Constraints) > 0
	})
}

// allocate asks the scheduler's own allocator. Errs is the request whose selector is expected to fail, if there is one.
func (s *search) allocate(errs *Request) *outcome {
	if errs == nil && !s.constrainsAll() && !s.possible() {
		return &outcome{}
	}
	blamed := cmp.Or(errs, s.requests[0])
	if s.inventory.slow.Has(blamed.Source()) {
		return s.inDoubt(blamed, true)
	}
	ctx, cancel := context.WithTimeout(context.Background(), searchTime)
	defer cancel()
	claims, indexes := s.pendingClaims()
	var results []resourcev1.AllocationResult
	features := s.inventory.features
	features.ConsumableCapacity = features.ConsumableCapacity || s.consumable
	allocator, err := structured.NewAllocator(ctx, features, s.allocatedState(), s.classes, s.completePools(), s.inventory.compiler)
	if err == nil {
		results, err = allocator.Allocate(ctx, s.node.Node, claims)
	}
	switch {
	case ctx.Err() != nil:
		return s.inDoubt(blamed, true)
	case err != nil && !errors.Is(err, structured.ErrFailedAllocationOnNode):
		node := cluster.Ref{Kind: kinds.Node, Name: s.node.Name}
		return &outcome{fault: &Unusable{at: s.at, Problem: AllocationError, Object: blamed.Claim, Related: node, Request: blamed.Name, Message: err.Error()}}
	}
	found := &outcome{met: len(results) > 0}
	for i, result := range results {
		for _, got := range result.Devices.Results {
			id := structured.MakeDeviceID(got.Driver, got.Pool, got.Device)
			device := slices.IndexFunc(s.devices, func(device *Device) bool { return device.id() == id })
			found.allocated = append(found.allocated, allocated{indexes[i], device, got})
		}
	}
	return found
}

// pendingClaims returns the claims that are to be met on the node, and their indexes among all.
func (s *search) pendingClaims() (claims []*resourcev1.ResourceClaim, indexes []int) {
	for _, request := range s.requests {
		if !slices.Contains(indexes, request.claim) {
			claim := s.claims[request.claim]
			indexes = append(indexes, request.claim)
			claims = append(claims, &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: claim.ref.Namespace, Name: claim.ref.Name}, Spec: *claim.spec})
		}
	}
	return claims, indexes
}

// completePools calls each pool complete as it is: the library takes no device from any other, where older releases do.
func (s *search) completePools() (published []*resourcev1.ResourceSlice) {
	usable := slices.DeleteFunc(slices.Clone(s.slices), func(each *slice) bool {
		return each.twice != "" || (each.incomplete && s.state.options.SkipsIncompletePools)
	})
	counts := map[[2]string]int64{}
	for _, each := range usable {
		counts[[2]string{each.Spec.Driver, each.Spec.Pool.Name}]++
	}
	for _, each := range usable {
		adjusted := *each.ResourceSlice
		adjusted.Spec.Pool.ResourceSliceCount = counts[[2]string{each.Spec.Driver, each.Spec.Pool.Name}]
		published = append(published, &adjusted)
	}
	return published
}

func (s *search) allocatedState() structured.AllocatedState {
	state := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	if s.allFree {
		return state
	}
	for _, each := range s.slices {
		for _, device := range each.devices {
			for _, holding := range s.state.Holdings(device) {
				if holding.result.ShareID == nil {
					state.AllocatedDevices.Insert(device.id())
					continue
				}
				state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(device.id(), holding.result.ShareID))
				state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(device.id(), holding.result.ConsumedCapacity))
			}
		}
	}
	return state
}
