package topology

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
)

var levels = []string{"block", "rack", Hostname}

// siteOf takes the free GPUs of each host of each rack. Two racks are a block.
func siteOf(racks ...[]int64) *Site {
	var hosts []Host
	for r, rack := range racks {
		for h, gpus := range rack {
			name := fmt.Sprintf("%d%c", r+1, 'a'+h)
			labels := map[string]string{"block": fmt.Sprint("b", r/2+1), "rack": fmt.Sprint("r", r+1), Hostname: name}
			hosts = append(hosts, Host{Name: name, Labels: labels, Free: Amounts{"gpu": gpus}})
		}
	}
	return NewSite(levels, hosts)
}

var one = Amounts{"gpu": 1}

func describe(shares []Share, failure *Failure) string {
	if failure != nil {
		return fmt.Sprintf("room for %d%s", failure.Room, failure.BadLevel)
	}
	var parts []string
	for _, share := range shares {
		parts = append(parts, fmt.Sprintf("%s:%d", share.Hosts[0], share.Count))
	}
	return strings.Join(parts, " ")
}

func TestPlace(t *testing.T) {
	for name, tc := range map[string]struct {
		request Request
		leader  *Request
		want    string
	}{
		"the tightest rack":            {Request{Count: 3, Level: "rack", Required: true}, nil, "2a:2 2b:1"},
		"no rack is enough":            {Request{Count: 7, Level: "rack", Required: true}, nil, "room for 6"},
		"a preference takes a block":   {Request{Count: 7, Level: "rack"}, nil, "1a:4 1b:2 2b:1"},
		"and then spreads":             {Request{Count: 10, Level: "rack"}, nil, "1a:4 3a:1 3b:5"},
		"unconstrained takes one host": {Request{Count: 3}, nil, "1a:3"},
		"or fills the gaps":            {Request{Count: 6}, nil, "1b:2 2a:2 2b:1 3a:1"},
		"pods beyond the last slice":   {Request{Count: 5, Level: "rack", Required: true, Layers: []Layer{{Hostname, 2}}}, nil, "3b:4"},
		"a slice above the level":      {Request{Count: 2, Level: "rack", Layers: []Layer{{"block", 2}}}, nil, "room for 0block"},
		"a leader needs room too":      {Request{Count: 3, Level: "rack", Required: true}, &Request{Count: 1, Each: one}, "1a:3"},
		"a host that is ruled out":     {Request{Count: 3, Allows: func(host string) bool { return host != "1a" }}, nil, "3b:3"},
	} {
		t.Run(name, func(t *testing.T) {
			tc.request.Each = one
			if got := describe(siteOf([]int64{4, 2}, []int64{2, 1}, []int64{1, 5}).Place(tc.request, tc.leader)); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}

func TestAHostWithoutALevelIsHidden(t *testing.T) {
	site := NewSite(levels, []Host{{Name: "lost", Labels: map[string]string{"rack": "r1", Hostname: "lost"}, Free: one}})
	if _, failure := site.Place(Request{Count: 1, Each: one}, nil); failure == nil || fmt.Sprint(site.Hidden) != "map[block:[lost]]" {
		t.Errorf("failure %v, hidden %v", failure, site.Hidden)
	}
}

func randomSite(random *rand.Rand) *Site {
	racks := make([][]int64, 1+random.IntN(6))
	for r := range racks {
		for range 1 + random.IntN(4) {
			racks[r] = append(racks[r], random.Int64N(9))
		}
	}
	return siteOf(racks...)
}

func TestPlacementsKeepTheirPromises(t *testing.T) {
	placed := 0
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 1))
		site := randomSite(random)
		asked := random.IntN(3)
		sliceLevel, size := asked+random.IntN(3-asked), 1+random.Int64N(3)
		request := Request{Count: size * (1 + random.Int64N(6)), Each: one, Level: levels[asked], Required: random.IntN(2) == 0, Layers: []Layer{{levels[sliceLevel], size}}}
		revert := site.Mark()
		shares, failure := site.Place(request, nil)
		if failure != nil {
			if failure.Room >= request.Count {
				t.Errorf("seed %d: %d pods are refused with room for %d", seed, request.Count, failure.Room)
			}
			continue
		}
		placed++
		var total int64
		byAsked, bySlice := map[string]int64{}, map[string]int64{}
		for _, share := range shares {
			total += share.Count
			byAsked[share.Values[asked]] += share.Count
			bySlice[share.Values[sliceLevel]] += share.Count
			if share.used["gpu"] > share.free["gpu"] {
				t.Errorf("seed %d: %v is overfull", seed, share.Values)
			}
		}
		maps.DeleteFunc(bySlice, func(_ string, pods int64) bool { return pods%size == 0 })
		if total != request.Count || len(bySlice) > 0 || (request.Required && len(byAsked) != 1) {
			t.Errorf("seed %d: %+v is placed as %s", seed, request, describe(shares, nil))
		}
		revert()
		if again := describe(site.Place(request, nil)); again != describe(shares, nil) {
			t.Errorf("seed %d: after a revert %s, and before %s", seed, again, describe(shares, nil))
		}
	}
	if placed < 300 {
		t.Errorf("only %d requests were placed", placed)
	}
}
