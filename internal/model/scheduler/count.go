package scheduler

import (
	"cmp"
	"math"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// enough counts whether there are free devices for some requests at once, among those that within picks, or among all.
func (s *search) enough(within func(device int) bool, requests ...*Request) bool {
	usable, need := sets.New[int](), int64(0)
	for _, request := range requests {
		least := int64(math.MaxInt32)
		for _, choice := range request.Choices {
			candidates, needs := s.candidates(choice, within)
			if int64(len(candidates)) >= needs {
				usable.Insert(candidates...)
				least = min(least, needs)
			}
		}
		need += least
	}
	return int64(len(usable)) >= need
}

func (s *search) candidates(choice *Choice, within func(device int) bool) (free []int, needs int64) {
	passing := int64(0)
	for i, found := range s.verdicts[choice] {
		if found != selected {
			continue
		}
		passing++
		if (!s.held[i] || choice.Admin) && choice.repelledBy(s.devices[i]) < 0 && (within == nil || within(i)) {
			free = append(free, i)
		}
	}
	return free, cmp.Or(choice.Count, max(passing, 1))
}

// possible is false where counting shows that there is no allocation. The allocator would take exponential time to find that.
func (s *search) possible() bool {
	// A device that several claims share, and one that an administrator only looks at, can serve twice.
	servesTwice := s.inventory.features.ConsumableCapacity || s.inventory.features.ListTypeAttributes
	if servesTwice || slices.ContainsFunc(s.requests, func(request *Request) bool { return request.Choices[0].Admin }) {
		return !slices.ContainsFunc(s.requests, func(request *Request) bool { return !s.enough(nil, request) })
	}
	for i := range s.requests {
		for _, other := range s.requests[i+1:] {
			if !s.enough(nil, s.requests[i], other) {
				return false
			}
		}
	}
	for i, claim := range s.claims {
		for _, constraint := range claim.spec.Devices.Constraints {
			if constraint.MatchAttribute != nil && !s.enoughAlike(i, constraint) {
				return false
			}
		}
	}
	return s.enough(nil, s.requests...)
}

// enoughAlike reports whether one value of a matched attribute has enough devices.
func (s *search) enoughAlike(claim int, constraint resourcev1.DeviceConstraint) bool {
	bound := slices.DeleteFunc(slices.Clone(s.requests), func(request *Request) bool {
		return request.claim != claim || (len(constraint.Requests) > 0 && !slices.Contains(constraint.Requests, request.Name))
	})
	groups := s.groupsBy(*constraint.MatchAttribute)
	for first, group := range groups {
		if group == first && s.enough(func(device int) bool { return groups[device] == first }, bound...) {
			return true
		}
	}
	return len(bound) == 0
}
