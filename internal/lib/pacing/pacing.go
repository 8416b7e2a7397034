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
	leastRoom = 32 << 20
)

func init() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(smallRun)
	afterNextCollection()
}

func afterNextCollection() {
	// Nothing refers to the new value.
	runtime.AddCleanup(new(*byte), func(struct{}) {
		adjust()
		afterNextCollection()
	}, struct{}{})
}

// adjust lifts the limit before it would thrash. The room for garbage then follows what a collection has to
// scan, and not all that is in use: most of a large run's heap is the text of a snapshot.
func adjust() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live, scanned := samples[0].Value.Uint64(), samples[1].Value.Uint64()
	if live < smallRun*2/3 {
		return
	}
	debug.SetGCPercent(int(min(100, 100*(scanned+leastRoom)/live)))
	debug.SetMemoryLimit(math.MaxInt64)
}
