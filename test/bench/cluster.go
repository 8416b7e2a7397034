//go:build unix

package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
)

func (b *bench) storeFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	var namespaces, others []runtime.Object
	var faults error
	_, err = manifest.Scan(path, file, func(item manifest.Item) {
		object, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), item.JSON)
		if faults = errors.Join(faults, err); item.Kind == "Namespace" {
			namespaces = append(namespaces, object)
		} else {
			others = append(others, object)
		}
	})
	if err := errors.Join(err, faults); err != nil {
		return err
	}
	if err := b.store(namespaces); err != nil {
		return err
	}
	return b.store(others)
}

func (b *bench) store(objects []runtime.Object) error {
	var writers errgroup.Group
	writers.SetLimit(32)
	for _, object := range objects {
		writers.Go(func() error { return b.create(object) })
	}
	return writers.Wait()
}

func (b *bench) create(object runtime.Object) (err error) {
	core, apps, options := b.client.CoreV1(), b.client.AppsV1(), metav1.CreateOptions{}
	switch object := object.(type) {
	case *corev1.Namespace:
		_, err = core.Namespaces().Create(b.ctx, object, options)
	case *corev1.Node:
		_, err = core.Nodes().Create(b.ctx, object, options)
	case *corev1.Event:
		_, err = core.Events(object.Namespace).Create(b.ctx, object, options)
	case *appsv1.Deployment:
		_, err = apps.Deployments(object.Namespace).Create(b.ctx, object, options)
	case *appsv1.ReplicaSet:
		_, err = apps.ReplicaSets(object.Namespace).Create(b.ctx, object, options)
	case *corev1.Pod:
		var stored *corev1.Pod
		// A pod is created Pending, and no kubelet runs to change that.
		if stored, err = core.Pods(object.Namespace).Create(b.ctx, object, options); err == nil && object.Status.Phase == corev1.PodRunning {
			stored.Status.Phase = corev1.PodRunning
			_, err = core.Pods(object.Namespace).UpdateStatus(b.ctx, stored, metav1.UpdateOptions{})
		}
	default:
		err = fmt.Errorf("a fleet holds no %T", object)
	}
	return err
}

// countRequests runs each command once more, through a proxy.
func (b *bench) countRequests(commands ...command) (counts []int64, err error) {
	server, err := url.Parse(b.plane.Server)
	if err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(server)
	if forward.Transport, err = rest.TransportFor(b.config); err != nil {
		return nil, err
	}
	var requests atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	for _, c := range commands {
		c.args = slices.Concat(c.args, []string{"--server", proxy.URL})
		if _, err := b.run(c); err != nil {
			return nil, err
		}
		counts = append(counts, requests.Swap(0))
	}
	return counts, nil
}
