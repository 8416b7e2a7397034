package apiserver

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
)

// Release is a minor release of Kubernetes 1.
type Release struct{ Minor int }

// The releases that bound the model.
var (
	// Newest is that of k8s.io/kubernetes in go.mod.
	Newest = Release{37}
	// OldestExact is as far back as upstream keeps every feature gate. Before it, a gate that has been removed counts as on.
	OldestExact = Release{Newest.Minor - 3}
	// Oldest is the oldest that is accepted.
	Oldest = Release{24}
	// Default stands in where the release is not known.
	Default = Release{34}
)

// String gives "v1.34".
func (r Release) String() string { return fmt.Sprintf("v1.%d", r.Minor) }

// Enabled reports whether a feature gate, such as DRAExtendedResource, is on by default.
// A gate that Newest no longer has is on.
func (r Release) Enabled(gate string) bool {
	feature := featuregate.Feature(gate)
	_, known := knownGates()[feature]
	defer r.emulate()()
	return !known || utilfeature.DefaultFeatureGate.Enabled(feature)
}

var knownGates = sync.OnceValue(utilfeature.DefaultMutableFeatureGate.GetAllVersioned)

// emulated guards Kubernetes' feature gates, which are global.
var emulated struct {
	sync.RWMutex
	release Release
}

// emulate sets the gates to the release's, and holds them there until done is called. Calls must not nest.
func (r Release) emulate() (done func()) {
	setUp()
	emulated.RLock()
	if emulated.release == r {
		return emulated.RUnlock
	}
	emulated.RUnlock()
	emulated.Lock()
	// The only error is for a gate that was set by hand, and none is.
	gates := utilfeature.DefaultMutableFeatureGate.(featuregate.MutableVersionedFeatureGateWithLogger)
	runtime.Must(gates.SetEmulationVersionWithLogger(logr.Discard(), version.MajorMinor(1, uint(r.Minor))))
	emulated.release = r
	settled.enabled.Store(&sync.Map{})
	return emulated.Unlock
}

// settledGates remembers the gates of one release. Validation asks for them many times a pod, and each answer compares versions.
type settledGates struct {
	featuregate.FeatureGate
	// enabled is nil until a release is emulated.
	enabled atomic.Pointer[sync.Map]
}

var settled = &settledGates{FeatureGate: utilfeature.DefaultMutableFeatureGate}

func init() { utilfeature.DefaultFeatureGate = settled }

func (g *settledGates) Enabled(gate featuregate.Feature) bool {
	answers := g.enabled.Load()
	if answers == nil {
		return g.FeatureGate.Enabled(gate)
	}
	enabled, known := answers.Load(gate)
	if !known {
		enabled = g.FeatureGate.Enabled(gate)
		answers.Store(gate, enabled)
	}
	return enabled.(bool)
}
