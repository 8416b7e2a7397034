// Package source reads a live cluster or a snapshot, and knows what each can speak for.
package source

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// LiveOptions tune how a cluster is read.
type LiveOptions struct {
	// Namespace is where a list is tried when the one across the cluster is forbidden.
	Namespace string
	// Timeout limits each exchange with the server. 0 means no limit.
	Timeout time.Duration
	// Progress, if set, hears of each page of a list, from any goroutine.
	Progress func(resource string, items int)
}

// Live is a Source that reads a cluster with GET requests only, each at most once.
// A read that fails leaves a Gap, and what depends on it unknown.
type Live struct {
	ctx     context.Context
	client  rest.Interface
	catalog *catalog
	options LiveOptions
	stalls  stalls
	version func() string

	mutex   sync.Mutex
	wide    bool
	lists   map[cluster.Query]func() *listing
	objects map[versionedRef]func() (*unstructured.Unstructured, cluster.Presence)
	pages   map[cluster.Query]func() ([][]byte, bool)
	names   map[cluster.Query]func() cluster.Names
	gaps    []cluster.Gap
	failure error
}

type versionedRef struct {
	cluster.Ref
	version string
}

// Connect runs discovery. Its error means that the cluster cannot be reached or refuses the user.
// All reads end when ctx does.
func Connect(ctx context.Context, config *rest.Config, options LiveOptions) (*Live, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.WarningHandler = 50, 100, rest.NoWarnings{}
	config.Timeout = 0
	if options.Timeout > 0 {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return timedTransport{next, options.Timeout} })
	}
	// Left to make its own, the discovery client would give it a timeout.
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	client, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	found, err := discover(ctx, client)
	if err != nil {
		return nil, err
	}
	live := &Live{
		ctx: ctx, client: client.RESTClient(), catalog: found, options: options,
		lists:   map[cluster.Query]func() *listing{},
		objects: map[versionedRef]func() (*unstructured.Unstructured, cluster.Presence){},
		pages:   map[cluster.Query]func() ([][]byte, bool){},
		names:   map[cluster.Query]func() cluster.Names{},
	}
	live.version = sync.OnceValue(live.fetchVersion)
	return live, nil
}

// ExpectMany makes one list of each kind serve all lookups, which is cheaper when there are many subjects.
func (l *Live) ExpectMany() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.wide = true
}

// Prefetch starts lists that will be needed, so that they run side by side.
func (l *Live) Prefetch(queries ...cluster.Query) {
	for _, query := range queries {
		go l.listing(query)()
	}
}

// PrefetchFleet does the same for Nodes and EachPod.
func (l *Live) PrefetchFleet() {
	go l.typedPages(cluster.Query{Kind: kinds.Node})
	go l.typedPages(cluster.Query{Kind: kinds.Pod})
}

// Gaps returns the reads that have failed so far.
func (l *Live) Gaps() []cluster.Gap {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	gaps := slices.Clone(l.gaps)
	slices.SortFunc(gaps, func(a, b cluster.Gap) int {
		return cmp.Or(cmp.Compare(a.Kind.String(), b.Kind.String()), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Reason, b.Reason))
	})
	return slices.Compact(gaps)
}

// forbids reports whether the user lacks the right to list a kind across the cluster.
func (l *Live) forbids(kind schema.GroupKind) bool {
	return slices.Contains(l.Gaps(), cluster.Gap{Kind: kind, Reason: forbidden})
}

func (l *Live) noteGap(gap cluster.Gap) {
	l.noteFailure("a read of "+phrase.Plurals(gap.Kind.Kind), gap.Reason)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.gaps = append(l.gaps, gap)
}

// Missing implements Source.
func (l *Live) Missing(ref cluster.Ref, presence cluster.Presence) string {
	if presence == cluster.Absent {
		return doesNotExist
	}
	if gap, found := gapFor(l.Gaps(), ref); found {
		return unreadable(gap)
	}
	return "could not be read"
}

// Get implements Source.
func (l *Live) Get(ref cluster.Ref, version string) (*unstructured.Unstructured, cluster.Presence) {
	preferred, presence := l.resource(ref.Kind, "")
	if presence != cluster.Found {
		return nil, presence
	}
	if len(content.IsPathSegmentName(ref.Name)) > 0 || len(content.IsPathSegmentName(ref.Namespace)) > 0 {
		return nil, cluster.Absent
	}
	resource, served := l.resource(ref.Kind, version)
	if served != cluster.Found {
		resource = preferred
	}
	if resource == preferred {
		if all, ok := l.broader(cluster.Query{Kind: ref.Kind, Namespace: ref.Namespace, Fields: cluster.ByName(ref.Name)}); ok {
			if object := all.find(ref); object != nil {
				return object, cluster.Found
			}
			return nil, cluster.Absent
		}
	}
	key := versionedRef{ref, resource.Version}
	l.mutex.Lock()
	if l.objects[key] == nil {
		l.objects[key] = sync.OnceValues(func() (*unstructured.Unstructured, cluster.Presence) { return l.fetch(resource, ref) })
	}
	read := l.objects[key]
	l.mutex.Unlock()
	return read()
}

func (l *Live) fetch(resource schema.GroupVersionResource, ref cluster.Ref) (*unstructured.Unstructured, cluster.Presence) {
	object := &unstructured.Unstructured{}
	body, err := l.body(l.request(resource, ref.Namespace).Name(ref.Name))
	if err == nil {
		err = object.UnmarshalJSON(body)
	}
	switch {
	case err == nil:
		return object, cluster.Found
	case apierrors.IsNotFound(err):
		return nil, cluster.Absent
	}
	l.noteGap(cluster.Gap{Kind: ref.Kind, Namespace: ref.Namespace, Reason: reason(err)})
	return nil, cluster.Unknown
}

// List implements Source.
func (l *Live) List(query cluster.Query) ([]*unstructured.Unstructured, bool) {
	if all, ok := l.broader(query); ok {
		return all.matching(query), true
	}
	own := l.list(query)
	if !own.complete && query.Namespace == "" && l.options.Namespace != "" && !l.clusterScoped(query.Kind) && l.forbids(query.Kind) {
		query.Namespace = l.options.Namespace
		return l.list(query).objects, false
	}
	return own.objects, own.complete
}

// broader returns a complete list that holds the query's whole answer, if one is at hand or is worth reading.
func (l *Live) broader(query cluster.Query) (*listing, bool) {
	for _, candidate := range []cluster.Query{{Kind: query.Kind}, {Kind: query.Kind, Namespace: query.Namespace}} {
		l.mutex.Lock()
		started, wide := l.lists[candidate] != nil, l.wide
		l.mutex.Unlock()
		if candidate != query && (started || (wide && candidate.Namespace == "" && worthListing(query.Kind))) {
			if all := l.list(candidate); all.complete {
				return all, true
			}
		}
	}
	return nil, false
}

// worthListing leaves out the kinds of which a cluster has far more than any report needs.
func worthListing(kind schema.GroupKind) bool {
	return kind != kinds.ConfigMap && kind != kinds.CRD && kind != kinds.Pod
}

func (l *Live) list(query cluster.Query) *listing { return l.listing(query)() }

// listing returns the one read of a query, and marks it as started.
func (l *Live) listing(query cluster.Query) func() *listing {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.lists[query] == nil {
		l.lists[query] = sync.OnceValue(func() *listing { return l.fetchList(query) })
	}
	return l.lists[query]
}

func (l *Live) fetchList(query cluster.Query) *listing {
	objects, complete := convertPages(l, query, func(object *unstructured.Unstructured) *unstructured.Unstructured { return object })
	if !complete {
		return &listing{}
	}
	cluster.Sort(objects)
	return newListing(objects, true)
}

// Origin implements Source.
func (*Live) Origin() cluster.Origin { return cluster.Live }

// Holds implements Source.
func (*Live) Holds(cluster.Ref, string) bool { return true }
