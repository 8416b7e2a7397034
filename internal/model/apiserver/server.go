// Package apiserver does to an object what the API server does before it stores it, with the
// server's own code. It is the only package that imports k8s.io/kubernetes.
package apiserver

import "github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"

// Server is how a cluster's API server is set up.
type Server struct {
	Release Release
	// ExtendedResourceToleration says whether that admission plugin is on. Nil leaves it to the pods in view.
	ExtendedResourceToleration *bool
}

type serverKey struct{}

// Configure says which server is behind a view. It must come before any other use of the view here.
func Configure(view *cluster.View, server Server) {
	cluster.Memo(view, serverKey{}, func() Server { return server })
}

// Of returns the server behind a view.
func Of(view *cluster.View) Server {
	return cluster.Memo(view, serverKey{}, func() Server { return Server{Release: Default} })
}
