// Package topology places pod sets on the blocks, racks and hosts of a flavor, as Kueue's
// topology-aware scheduling does.
package topology

import (
	"maps"
	"slices"
	"strings"
)

// Hostname is the label of the level at which each domain is one node.
const Hostname = "kubernetes.io/hostname"

// Amounts are by resource.
type Amounts map[string]int64

// Host is a node that is ready for pods.
type Host struct {
	Name   string
	Labels map[string]string
	// Free is its allocatable, less what pods without a topology take.
	Free Amounts
}

// Domain is the hosts that agree in the labels from the top level down to its own.
type Domain struct {
	// Values are those labels' values. The root has none.
	Values []string
	// Hosts are set at the lowest level.
	Hosts []string

	children []*Domain
	// free is summed over the hosts of a lowest domain, and used is what workloads take of that.
	free, used Amounts
	// pods and slices are the room for the pod set at hand.
	pods, slices int64
}

// Site is the domains of one flavor. What workloads use of it changes, and Mark takes the changes back.
type Site struct {
	// Levels are node labels, from the top down.
	Levels []string
	// Hidden are the hosts that are left out, by the level whose label they lack.
	Hidden map[string][]string

	root    *Domain
	byLevel [][]*Domain
	byPath  map[string]*Domain
	byHost  map[string]*Domain
	undo    []func()
}

func path(values []string) string { return strings.Join(values, "\n") }

// NewSite sorts hosts into domains. There must be a level.
func NewSite(levels []string, hosts []Host) *Site {
	site := &Site{
		Levels: levels, Hidden: map[string][]string{}, root: &Domain{},
		byLevel: make([][]*Domain, len(levels)), byPath: map[string]*Domain{}, byHost: map[string]*Domain{},
	}
	for _, host := range hosts {
		var values []string
		for _, level := range levels {
			if value, labelled := host.Labels[level]; labelled {
				values = append(values, value)
			} else {
				site.Hidden[level] = append(site.Hidden[level], host.Name)
			}
		}
		if len(values) == len(levels) {
			site.add(host, values)
		}
	}
	return site
}

func (s *Site) add(host Host, values []string) {
	domain := s.root
	for level := range values {
		own := values[:level+1]
		child := s.byPath[path(own)]
		if child == nil {
			child = &Domain{Values: own, free: Amounts{}, used: Amounts{}}
			s.byPath[path(own)] = child
			s.byLevel[level] = append(s.byLevel[level], child)
			domain.children = append(domain.children, child)
		}
		domain = child
	}
	domain.Hosts = append(domain.Hosts, host.Name)
	s.byHost[host.Labels[Hostname]] = domain
	for resource, amount := range host.Free {
		domain.free[resource] += amount
	}
}

// ByHost reports whether each lowest domain is one node. Only then do a pod's taints and selectors count.
func (s *Site) ByHost() bool { return s.Levels[len(s.Levels)-1] == Hostname }

// Find returns the lowest domain that an assignment names by the values of some levels, or nil.
func (s *Site) Find(levels, values []string) *Domain {
	switch {
	case len(levels) == 0 || len(levels) != len(values):
		return nil
	case levels[len(levels)-1] == Hostname:
		return s.byHost[values[len(values)-1]]
	case slices.Equal(levels, s.Levels):
		return s.byPath[path(values)]
	}
	return nil
}

// Share is the pods of one pod set in one lowest domain.
type Share struct {
	*Domain
	Count int64
	// Each is what one of them requests.
	Each Amounts
}

// Mark returns a function that takes back every change from now on.
func (s *Site) Mark() (revert func()) {
	start := len(s.undo)
	return func() {
		for _, undo := range slices.Backward(s.undo[start:]) {
			undo()
		}
		s.undo = s.undo[:start]
	}
}

// Add lets pods take their room.
func (s *Site) Add(shares ...Share) { s.change(shares, 1) }

// Remove gives the room of pods back.
func (s *Site) Remove(shares ...Share) { s.change(shares, -1) }

func (s *Site) change(shares []Share, sign int64) {
	for _, share := range shares {
		after := maps.Clone(share.used)
		for resource, amount := range share.Each {
			after[resource] += sign * share.Count * amount
		}
		s.use(share.Domain, after)
	}
}

// Clear gives back the room of all pods that were added.
func (s *Site) Clear() {
	for _, domain := range s.byLevel[len(s.Levels)-1] {
		if len(domain.used) > 0 {
			s.use(domain, Amounts{})
		}
	}
}

func (s *Site) use(domain *Domain, used Amounts) {
	before := domain.used
	domain.used = used
	s.undo = append(s.undo, func() { domain.used = before })
}
