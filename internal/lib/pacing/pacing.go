// Package pacing sets when garbage is collected, unless GOGC or GOMEMLIMIT does. It does so as it is
// initialised, since the packages of Kubernetes would set off several collections before main.
package pacing

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// smallRun is the memory that a run may fill before any is collected.
	smallRun = 104 << 20
	// leastRoom is the garbage that may always gather between two collections.
	leastRoom = 24 << 20
)

func init() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(smallRun)
	afterNextCollection(true)
}

func afterNextCollection(limited bool) {
	// Nothing refers to the new value.
	runtime.AddCleanup(new(*byte), func(limited bool) { afterNextCollection(adjust(limited)) }, limited)
}

// adjust lifts the limit before it would thrash. The room for garbage then follows what a collection has to
// scan, and not all that is in use: most of a large run's heap is the text of a snapshot.
func adjust(limited bool) (stillLimited bool) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/goal:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live, goal, scanned := samples[0].Value.Uint64(), samples[1].Value.Uint64(), samples[2].Value.Uint64()
	if limited && goal > live+leastRoom {
		return true
	}
	debug.SetGCPercent(int(100 * (scanned + leastRoom) / live))
	debug.SetMemoryLimit(math.MaxInt64)
	return false
}
