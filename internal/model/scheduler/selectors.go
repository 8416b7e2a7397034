package scheduler

import (
	"context"
	"path"
	"regexp"
	"strconv"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	dracel "k8s.io/dynamic-resource-allocation/cel"
)

// verdict is what a selector says of a device.
type verdict byte

const (
	rejected verdict = iota
	selected
	// erred: the expression fails, as when it reads an attribute that the device lacks.
	erred
)

// selector is a compiled CEL expression. Most devices differ only in attributes that it does not read, such as
// their UUID, so its verdicts are kept by the values that it does.
type selector struct {
	dracel.CompilationResult
	inventory *inventory
	// reads are the names that it may read, of the knownNames that there were when it was last looked at.
	reads      []resourcev1.QualifiedName
	knownNames int
	verdicts   map[string]verdict
	key        []byte
}

// walksAttributes matches an expression that can reach an attribute without naming it.
var walksAttributes = regexp.MustCompile(`\b(all|exists|exists_one|existsOne|map|filter|size|transform\w+)\s*\(|[+\\]`)

func (inv *inventory) selector(expression string) *selector {
	if inv.selectors[expression] == nil {
		inv.selectors[expression] = &selector{CompilationResult: inv.compiler.GetOrCompile(expression), inventory: inv, knownNames: -1}
	}
	return inv.selectors[expression]
}

func (s *selector) findReads() {
	s.reads, s.knownNames, s.verdicts = nil, len(s.inventory.names), map[string]verdict{}
	walks := walksAttributes.MatchString(s.Expression)
	for _, name := range sets.List(s.inventory.names) {
		if walks || strings.Contains(s.Expression, path.Base(string(name))) {
			s.reads = append(s.reads, name)
		}
	}
}

func (s *selector) judge(device *Device) verdict {
	if s.knownNames != len(s.inventory.names) {
		s.findReads()
	}
	if !device.slice.plain {
		return s.evaluate(device)
	}
	s.key = append(s.key[:0], device.Driver()...)
	for _, name := range s.reads {
		s.key = appendAttribute(append(s.key, 0), device.Attributes[name])
		if capacity, has := device.Capacity[name]; has {
			s.key = append(s.key, capacity.Value.String()...)
		}
	}
	known, found := s.verdicts[string(s.key)]
	if !found {
		known = s.evaluate(device)
		s.verdicts[string(s.key)] = known
	}
	return known
}

func (s *selector) evaluate(device *Device) verdict {
	matches, _, err := s.DeviceMatches(context.Background(), dracel.Device{
		Driver: device.Driver(), AllowMultipleAllocations: device.AllowMultipleAllocations, Attributes: device.Attributes, Capacity: device.Capacity,
	})
	switch {
	case err != nil:
		return erred
	case matches:
		return selected
	}
	return rejected
}

// appendAttribute appends nothing for an attribute that is absent.
func appendAttribute(key []byte, attribute resourcev1.DeviceAttribute) []byte {
	switch {
	case attribute.StringValue != nil:
		return append(append(key, 's'), *attribute.StringValue...)
	case attribute.VersionValue != nil:
		return append(append(key, 'v'), *attribute.VersionValue...)
	case attribute.IntValue != nil:
		return strconv.AppendInt(append(key, 'i'), *attribute.IntValue, 10)
	case attribute.BoolValue != nil:
		return strconv.AppendBool(append(key, 'b'), *attribute.BoolValue)
	}
	return key
}

// judgeAll asks the selectors in turn, up to the first that does not select the device.
func judgeAll(selectors []*selector, device *Device) verdict {
	for _, each := range selectors {
		if found := each.judge(device); found != selected {
			return found
		}
	}
	return selected
}

// attributeOf looks up a fully qualified name, which a device may have without its driver's domain.
func attributeOf(device *Device, name resourcev1.FullyQualifiedName) resourcev1.DeviceAttribute {
	attribute, has := device.Attributes[resourcev1.QualifiedName(name)]
	short, ownDomain := strings.CutPrefix(string(name), device.Driver()+"/")
	if !has && ownDomain {
		return device.Attributes[resourcev1.QualifiedName(short)]
	}
	return attribute
}
