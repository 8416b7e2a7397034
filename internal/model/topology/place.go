package topology

import (
	"cmp"
	"math"
	"slices"
)

// Layer asks that each group of Size pods shares one domain of a level.
type Layer struct {
	Level string
	Size  int64
}

// Request is one pod set.
type Request struct {
	Count int64
	// Each is what one pod requests, its slot among a node's pods included.
	Each Amounts
	// Level is the one that it asks for. Without one, it is unconstrained.
	Level    string
	Required bool
	// Layers are its slice, and then the groups within that.
	Layers []Layer
	// Allows tells whether the pods can run on a host. It may be nil.
	Allows func(host string) bool
}

// Failure is why a pod set has no place.
type Failure struct {
	// BadLevel is a level that the site lacks, or a layer's level that is above the one before it.
	BadLevel string
	// Largest is the domain of the required level with the most room. It is nil if the whole site was tried, or has no host.
	Largest *Domain
	// Room is for how many of the pods there is room there.
	Room int64
}

// placer places one request. Levels are indexes, and the root is at -1.
type placer struct {
	*Site
	Request
	asked, sliceLevel int
	sliceSize         int64
	// groupSize is by level, for those below the slice.
	groupSize map[int]int64
}

func (s *Site) newPlacer(request Request) (*placer, *Failure) {
	lowest := len(s.Levels) - 1
	p := &placer{Site: s, Request: request, asked: lowest, sliceLevel: lowest, sliceSize: 1, groupSize: map[int]int64{}}
	switch {
	case request.Level != "":
		p.asked = slices.Index(s.Levels, request.Level)
	case len(request.Layers) > 0:
		p.asked = 0
	}
	if p.asked < 0 {
		return nil, &Failure{BadLevel: request.Level}
	}
	above := p.asked
	for i, layer := range request.Layers {
		level := slices.Index(s.Levels, layer.Level)
		if level < above || layer.Size < 1 {
			return nil, &Failure{BadLevel: layer.Level}
		}
		if i == 0 {
			p.sliceLevel, p.sliceSize = level, layer.Size
		} else {
			p.groupSize[level] = layer.Size
		}
		above = level + 1
	}
	return p, nil
}

// Place finds the domains of a pod set and adds it to the site. A leader, which may be nil, is added within the same domain.
// Pods beyond the last whole slice get no place.
func (s *Site) Place(request Request, leader *Request) ([]Share, *Failure) {
	p, failure := s.newPlacer(request)
	if failure != nil {
		return nil, failure
	}
	p.measure(s.root)
	for _, domains := range p.choices() {
		if leader != nil && !p.seat(*leader, domains) {
			continue
		}
		shares := p.descend(domains)
		s.Add(shares...)
		return shares, nil
	}
	return nil, p.failure()
}

func (p *placer) wanted() int64 { return p.Count / p.sliceSize }

func (r Request) roomIn(site *Site, leaf *Domain) int64 {
	if r.Allows != nil && site.ByHost() && !r.Allows(leaf.Hosts[0]) {
		return 0
	}
	room := int64(math.MaxInt32)
	for resource, amount := range r.Each {
		if amount > 0 {
			room = min(room, max(leaf.free[resource]-leaf.used[resource], 0)/amount)
		}
	}
	return room
}

// measure works out the room of a domain and all below it.
func (p *placer) measure(domain *Domain) {
	level := len(domain.Values) - 1
	domain.pods, domain.slices = 0, 0
	if domain.Hosts != nil {
		domain.pods = p.roomIn(p.Site, domain)
	}
	for _, child := range domain.children {
		p.measure(child)
		domain.pods += child.pods - child.pods%max(p.groupSize[level+1], 1)
		domain.slices += child.slices
	}
	if level == p.sliceLevel {
		domain.slices = domain.pods / p.sliceSize
	}
}

// unit is the number of pods that stay together at a level.
func (p *placer) unit(level int) int64 {
	if level <= p.sliceLevel {
		return p.sliceSize
	}
	for ; level < len(p.Levels); level++ {
		if size := p.groupSize[level]; size > 0 {
			return size
		}
	}
	return 1
}

// room is in pods, but counts only whole units.
func (p *placer) room(domain *Domain) int64 {
	level := len(domain.Values) - 1
	if level <= p.sliceLevel {
		return domain.slices * p.sliceSize
	}
	return domain.pods - domain.pods%p.unit(level)
}

func amongEquals(a, b *Domain) int {
	return cmp.Or(cmp.Compare(a.pods, b.pods), slices.Compare(a.Values, b.Values))
}

func (p *placer) tighter(a, b *Domain) int {
	return cmp.Or(cmp.Compare(p.room(a), p.room(b)), amongEquals(a, b))
}

func (p *placer) roomier(a, b *Domain) int {
	return cmp.Or(cmp.Compare(p.room(b), p.room(a)), amongEquals(a, b))
}

// choices returns, best first, each single domain that holds everything, and then all of a level to spread over.
func (p *placer) choices() (choices [][]*Domain) {
	last := p.asked
	if p.Level != "" && !p.Required {
		last = 0
	}
	for level := p.asked; level >= last; level-- {
		large := slices.DeleteFunc(slices.Clone(p.byLevel[level]), func(domain *Domain) bool { return domain.slices < p.wanted() })
		slices.SortFunc(large, p.tighter)
		for i := range large {
			choices = append(choices, large[i:i+1])
		}
	}
	if !p.Required && p.root.slices >= p.wanted() && len(p.byLevel[last]) > 0 {
		choices = append(choices, p.byLevel[last])
	}
	return choices
}

// seat adds a leader where it costs its workers least, and reports whether they still fit. If not, it adds nothing.
func (p *placer) seat(leader Request, domains []*Domain) bool {
	revert := p.Mark()
	seated := int64(0)
	for seated < leader.Count && p.seatOne(leader, domains) {
		seated++
	}
	if seated == leader.Count && p.remeasure(domains) >= p.wanted() {
		return true
	}
	revert()
	p.remeasure(domains)
	return false
}

func (p *placer) remeasure(domains []*Domain) (total int64) {
	for _, domain := range domains {
		p.measure(domain)
		total += domain.slices
	}
	return total
}

func (p *placer) seatOne(leader Request, domains []*Domain) bool {
	var best *Domain
	least := int64(math.MaxInt64)
	for _, slice := range below(domains, p.sliceLevel) {
		before := p.remeasure([]*Domain{slice})
		for _, leaf := range below([]*Domain{slice}, len(p.Levels)-1) {
			if leader.roomIn(p.Site, leaf) == 0 {
				continue
			}
			revert := p.Mark()
			p.Add(Share{leaf, 1, leader.Each})
			cost := before - p.remeasure([]*Domain{slice})
			revert()
			if cost < least {
				best, least = leaf, cost
			}
		}
	}
	if best != nil {
		p.Add(Share{best, 1, leader.Each})
	}
	return best != nil
}

// below returns the domains of a level that are at or below some others, which are all of one level.
func below(domains []*Domain, level int) []*Domain {
	for len(domains) > 0 && len(domains[0].Values) <= level {
		var children []*Domain
		for _, domain := range domains {
			children = append(children, domain.children...)
		}
		domains = children
	}
	return domains
}

// descend goes down to the slice level over the children of all chosen domains together, and on from there within each.
func (p *placer) descend(domains []*Domain) []Share {
	count := p.wanted() * p.sliceSize
	shares := p.spread(domains, count)
	for level := len(domains[0].Values); level < len(p.Levels); level++ {
		var children []*Domain
		var lower []Share
		for _, share := range shares {
			if level <= p.sliceLevel {
				children = append(children, share.children...)
			} else {
				lower = append(lower, p.spread(share.children, share.Count)...)
			}
		}
		shares = slices.Concat(lower, p.spread(children, count))
	}
	slices.SortFunc(shares, func(a, b Share) int { return slices.Compare(a.Values, b.Values) })
	return shares
}

func (p *placer) spread(domains []*Domain, count int64) (shares []Share) {
	order := p.roomier
	if p.Level == "" {
		order = p.tighter
	}
	sorted := slices.SortedFunc(slices.Values(domains), order)
	for i := 0; i < len(sorted) && count > 0; i++ {
		domain := sorted[i]
		if p.room(domain) >= count {
			enough := slices.DeleteFunc(sorted[i:], func(other *Domain) bool { return p.room(other) < count })
			domain = slices.MinFunc(enough, p.tighter)
		}
		taken := min(p.room(domain), count)
		if taken > 0 {
			shares = append(shares, Share{domain, taken, p.Each})
		}
		count -= taken
	}
	return shares
}

func (p *placer) failure() *Failure {
	failure := &Failure{Room: p.room(p.root)}
	if p.Required && len(p.byLevel[p.asked]) > 0 {
		failure.Largest = slices.MinFunc(p.byLevel[p.asked], p.roomier)
		failure.Room = p.room(failure.Largest)
	}
	return failure
}
