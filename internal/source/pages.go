package source

import (
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

const (
	pageSize = 1000

	jsonOnly      = runtime.ContentTypeJSON
	protobufFirst = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
)

func (l *Live) request(resource schema.GroupVersionResource, namespace string) *rest.Request {
	return l.address(l.client.Get(), resource, namespace)
}

func (l *Live) address(request *rest.Request, resource schema.GroupVersionResource, namespace string) *rest.Request {
	prefix := "/apis/" + resource.Group
	if resource.Group == "" {
		prefix = "/api"
	}
	return request.AbsPath(prefix, resource.Version).NamespaceIfScoped(namespace, namespace != "").
		Resource(resource.Resource).SetHeader("Accept", jsonOnly)
}

// readPages hands each page of a list to take, and reports whether they were all of it.
// When the continue token expires the list starts over, so take then drops what it has.
func (l *Live) readPages(query cluster.Query, accept string, take func(body []byte, first bool) (next string, items int, err error)) bool {
	resource, presence := l.resource(query.Kind, "")
	if presence != cluster.Found {
		return presence == cluster.Absent
	}
	if l.clusterScoped(query.Kind) {
		query.Namespace = ""
	}
	token, total, restarts := "", 0, 0
	for {
		request := l.request(resource, query.Namespace).SetHeader("Accept", accept)
		limit := strconv.Itoa(pageSize)
		if restarts == attempts-1 {
			limit = "" // Without pages no token can expire.
		}
		for name, value := range map[string]string{"limit": limit, "continue": token, "labelSelector": query.Labels, "fieldSelector": query.Fields} {
			if value != "" {
				request.Param(name, value)
			}
		}
		body, err := l.body(request)
		if token != "" && restarts < attempts && (apierrors.IsResourceExpired(err) || apierrors.IsGone(err)) {
			token, total, restarts = "", 0, restarts+1
			continue
		}
		items := 0
		if err == nil {
			token, items, err = take(body, token == "")
		}
		if err != nil {
			l.noteGap(cluster.Gap{Kind: query.Kind, Namespace: query.Namespace, Reason: reason(err)})
			return false
		}
		if total += items; l.options.Progress != nil {
			l.options.Progress(resource.Resource, total)
		}
		if token == "" {
			return true
		}
	}
}

// typedPages keeps a list of nodes or pods as it came, which takes a fraction of the memory of its objects.
func (l *Live) typedPages(query cluster.Query) ([][]byte, bool) {
	l.mutex.Lock()
	if l.pages[query] == nil {
		l.pages[query] = sync.OnceValues(func() ([][]byte, bool) { return l.fetchTypedPages(query) })
	}
	read := l.pages[query]
	l.mutex.Unlock()
	return read()
}

func (l *Live) fetchTypedPages(query cluster.Query) (pages [][]byte, complete bool) {
	complete = l.readPages(query, protobufFirst, func(body []byte, first bool) (string, int, error) {
		if first {
			pages = nil
		}
		pages = append(pages, body)
		page, err := outlinePage(body)
		return page.Continue, len(page.Items), err
	})
	if !complete {
		return nil, false
	}
	return pages, true
}

// outlinePage reads a page's metadata and leaves its items undecoded. Every list has the layout of a metav1.List.
func outlinePage(body []byte) (page metav1.List, err error) {
	envelope, err := decodePage[runtime.Unknown](body)
	switch {
	case err != nil:
	case envelope.ContentType == runtime.ContentTypeJSON:
		err = json.Unmarshal(envelope.Raw, &page)
	default:
		err = page.Unmarshal(envelope.Raw)
	}
	return page, err
}

func decodePage[T any, List interface {
	*T
	runtime.Object
}](body []byte) (List, error) {
	page := List(new(T))
	return page, runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), body, page)
}

func (l *Live) wellFormed(kind schema.GroupKind, decodeError error) bool {
	if decodeError != nil {
		l.noteGap(cluster.Gap{Kind: kind, Reason: "the answer is malformed"})
	}
	return decodeError == nil
}

// Texts implements Source.
func (*Live) Texts(schema.GroupVersionKind) [][]byte { return nil }

// Nodes implements Source.
func (l *Live) Nodes() (nodes []*corev1.Node, complete bool) {
	pages, complete := l.typedPages(cluster.Query{Kind: kinds.Node})
	for _, body := range pages {
		page, err := decodePage[corev1.NodeList](body)
		complete = l.wellFormed(kinds.Node, err) && complete
		for i := range page.Items {
			page.Items[i].Status.Images, page.Items[i].ManagedFields = nil, nil
			nodes = append(nodes, &page.Items[i])
		}
	}
	return nodes, complete
}

// EachPod implements Source.
func (l *Live) EachPod(visit func(*corev1.Pod)) bool {
	pages, complete := l.typedPages(cluster.Query{Kind: kinds.Pod})
	if !complete && l.options.Namespace != "" && l.forbids(kinds.Pod) {
		pages, _ = l.typedPages(cluster.Query{Kind: kinds.Pod, Namespace: l.options.Namespace})
	}
	for _, body := range pages {
		page, err := decodePage[corev1.PodList](body)
		complete = l.wellFormed(kinds.Pod, err) && complete
		for i := range page.Items {
			visit(&page.Items[i])
		}
	}
	return complete
}
