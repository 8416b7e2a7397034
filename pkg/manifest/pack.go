package manifest

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"sync"
)

// A Go map takes some hundred bytes, however little it holds. So the objects of a file are packed into bytes
// while the parser makes its garbage, and are then built side by side, sharing the parts that they repeat.
//
// A packed value is a tag, the length of the rest, and the rest. Equal values have equal bytes.
const (
	packedNull byte = iota
	packedFalse
	packedTrue
	packedInteger
	packedFloat
	packedString
	packedList
	packedMap

	packedHead = 1 + 4
)

// packedObject is an Object that lacks its fields.
type packedObject struct {
	*Object
	fields string
}

func pack(o *Object) packedObject {
	const usualSize = 4 << 10
	fields := string(appendPacked(make([]byte, 0, usualSize), o.Object))
	o.Object = nil
	return packedObject{o, fields}
}

func appendPacked(out []byte, value any) []byte {
	start, tag := len(out), packedNull
	out = append(out, make([]byte, packedHead)...)
	switch value := value.(type) {
	case bool:
		tag = packedFalse
		if value {
			tag = packedTrue
		}
	case int64:
		tag, out = packedInteger, binary.BigEndian.AppendUint64(out, uint64(value))
	case float64:
		tag, out = packedFloat, binary.BigEndian.AppendUint64(out, math.Float64bits(value))
	case string:
		tag, out = packedString, append(out, value...)
	case []any:
		tag = packedList
		for _, item := range value {
			out = appendPacked(out, item)
		}
	case map[string]any:
		tag = packedMap
		keys := make([]string, 0, 16)
		for key := range value {
			keys = append(keys, key)
		}
		slices.Sort(keys)
		for _, key := range keys {
			out = appendPacked(appendPacked(out, key), value[key])
		}
	}
	out[start] = tag
	binary.BigEndian.PutUint32(out[start+1:], uint32(len(out)-start-packedHead))
	return out
}

// cutPacked takes the first value off.
func cutPacked(values string) (first, rest string) {
	end := packedHead + int(binary.BigEndian.Uint32([]byte(values[1:packedHead])))
	return values[:end], values[end:]
}

// sharedParts are the values that were unpacked lately, by their bytes.
type sharedParts map[string]any

const maxSharedSize, maxSharedCount = 2 << 10, 4096

var partPool = sync.Pool{New: func() any { return sharedParts{} }}

// unpack gives the object a top level and metadata of its own, which is what the setters of an Unstructured change.
func (p packedObject) unpack() *Object {
	parts, _ := partPool.Get().(sharedParts)
	defer partPool.Put(parts)
	p.Object.Object = parts.entries(p.fields[packedHead:], "metadata")
	return p.Object
}

// entries does not share the map at the key own.
func (s sharedParts) entries(rest, own string) map[string]any {
	entries := map[string]any{}
	for rest != "" {
		var packedKey, value string
		packedKey, rest = cutPacked(rest)
		value, rest = cutPacked(rest)
		key, _ := s.value(packedKey).(string)
		if key == own {
			entries[key] = s.build(value)
		} else {
			entries[key] = s.value(value)
		}
	}
	return entries
}

func (s sharedParts) value(packed string) any {
	if len(packed) > maxSharedSize {
		return s.build(packed)
	}
	value, known := s[packed]
	if known {
		return value
	}
	value = s.build(packed)
	if len(s) == maxSharedCount {
		clear(s)
	}
	s[packed] = value
	return value
}

func (s sharedParts) build(packed string) any {
	switch tag, rest := packed[0], packed[packedHead:]; tag {
	case packedFalse, packedTrue:
		return tag == packedTrue
	case packedInteger:
		return int64(binary.BigEndian.Uint64([]byte(rest)))
	case packedFloat:
		return math.Float64frombits(binary.BigEndian.Uint64([]byte(rest)))
	case packedString:
		return strings.Clone(rest)
	case packedMap:
		return s.entries(rest, "")
	case packedList:
		items := []any{}
		for rest != "" {
			var item string
			item, rest = cutPacked(rest)
			items = append(items, s.value(item))
		}
		return slices.Clip(items)
	}
	return nil
}
