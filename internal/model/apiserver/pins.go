//go:build pins

// The go.mod of k8s.io/kubernetes asks for its sibling modules at v0.0.0, which does not exist.
// These imports keep a real release of each in our go.mod, where go mod tidy would drop it.

package apiserver

import (
	_ "k8s.io/cloud-provider/api"
	_ "k8s.io/cluster-bootstrap"
	_ "k8s.io/cri-api"
	_ "k8s.io/cri-client/pkg/logs"
	_ "k8s.io/cri-streaming"
	_ "k8s.io/csi-translation-lib"
	_ "k8s.io/endpointslice/util"
	_ "k8s.io/externaljwt"
	_ "k8s.io/kube-aggregator/pkg/apis/apiregistration"
	_ "k8s.io/kube-controller-manager"
	_ "k8s.io/kube-proxy"
	_ "k8s.io/metrics"
	_ "k8s.io/mount-utils"
	_ "k8s.io/sample-apiserver/pkg/apis/wardle"
)
