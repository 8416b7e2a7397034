package source

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// metadataOnly has no fallback, so that a server never sends the objects' content.
const metadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

// Names implements Source.
func (l *Live) Names(kind schema.GroupKind, namespace string) cluster.Names {
	query := cluster.Query{Kind: kind, Namespace: namespace}
	l.mutex.Lock()
	if l.names[query] == nil {
		l.names[query] = sync.OnceValue(func() cluster.Names { return l.fetchNames(query) })
	}
	read := l.names[query]
	l.mutex.Unlock()
	return read()
}

func (l *Live) fetchNames(query cluster.Query) (names cluster.Names) {
	complete := l.readPages(query, metadataOnly, func(body []byte, first bool) (string, int, error) {
		if first {
			names = cluster.Names{}
		}
		var page metav1.PartialObjectMetadataList
		err := json.Unmarshal(body, &page)
		for _, item := range page.Items {
			names[item.Namespace] = append(names[item.Namespace], item.Name)
		}
		return page.Continue, len(page.Items), err
	})
	if !complete || names == nil {
		return nil
	}
	covered := []string{query.Namespace}
	if query.Namespace == "" && !l.clusterScoped(query.Kind) {
		// A snapshot lists the namespaces anyway.
		covered = nil
		for _, namespace := range l.list(cluster.Query{Kind: kinds.Namespace}).objects {
			covered = append(covered, namespace.GetName())
		}
	}
	for _, namespace := range covered {
		names[namespace] = append([]string{}, names[namespace]...)
	}
	for _, each := range names {
		slices.Sort(each)
	}
	return names
}

// Names implements Source. Items speak only for a namespace in which there are some: a dump often leaves a kind out.
func (s *Snapshot) Names(kind schema.GroupKind, namespace string) cluster.Names {
	if s.coverage != nil && s.coverage.Names[kind.String()] != nil {
		all := s.coverage.Names[kind.String()]
		if namespace == "" {
			return all
		}
		own, covered := all[namespace]
		if !covered {
			return nil
		}
		return cluster.Names{namespace: own}
	}
	names := cluster.Names{}
	for _, entry := range s.items[kind] {
		wanted := namespace == "" || entry.Namespace == namespace
		if wanted && s.coverage.covers(cluster.Query{Kind: kind, Namespace: entry.Namespace}) {
			names[entry.Namespace] = append(names[entry.Namespace], entry.Name)
		}
	}
	return names
}

// Version implements Source.
func (l *Live) Version() string { return l.version() }

// fetchVersion goes by the release that the server emulates, where that is not its own.
func (l *Live) fetchVersion() string {
	var info struct {
		GitVersion     string `json:"gitVersion"`
		Minor          string `json:"minor"`
		EmulationMinor string `json:"emulationMinor"`
	}
	body, err := l.body(l.client.Get().AbsPath("/version").SetHeader("Accept", jsonOnly))
	if err != nil || json.Unmarshal(body, &info) != nil {
		return ""
	}
	if cmp.Or(info.EmulationMinor, info.Minor) != info.Minor {
		return fmt.Sprintf("v1.%s", info.EmulationMinor)
	}
	return info.GitVersion
}

// Version implements Source.
func (s *Snapshot) Version() string {
	if s.coverage == nil {
		return ""
	}
	return s.coverage.Version
}

// KeepNames records which objects of a kind a source has in one namespace, or with "" in all.
// They do not become items, which a lookup would take for objects without content.
func (c *Coverage) KeepNames(from cluster.Source, kind schema.GroupKind, namespace string) {
	if c.Names == nil {
		c.Names = map[string]cluster.Names{}
	}
	c.Names[kind.String()] = from.Names(kind, namespace)
}
