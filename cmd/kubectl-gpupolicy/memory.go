package main

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// smallRun is the memory that a run may fill before any is collected.
const smallRun = 192 << 20

// collectLate spares a short run the many collections of a growing heap. Once what is in use
// leaves little room below smallRun, where a limit would thrash, Go's usual pacing takes over.
func collectLate() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetMemoryLimit(smallRun)
	watchHeap(debug.SetGCPercent(-1))
}

func watchHeap(usualPercent int) {
	// Nothing refers to the new value, so its cleanup runs after the next collection.
	runtime.AddCleanup(new(*byte), func(percent int) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		if metrics.Read(live); live[0].Value.Uint64() < smallRun*2/3 {
			watchHeap(percent)
			return
		}
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(math.MaxInt64)
	}, usualPercent)
}
