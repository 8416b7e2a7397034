package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/source"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
)

// Without --request-timeout kubectl waits for ever. During an incident, a partial answer is worth more.
const (
	defaultRequestTimeout = 20 * time.Second
	dialTimeout           = 8 * time.Second
)

// surroundings are what the objects are judged in.
type surroundings struct {
	// source is nil when the files are all that is known. At most one of live and snapshot is set.
	source   cluster.Source
	live     *source.Live
	snapshot *source.Snapshot
	// management is the cluster of --management-context, if any.
	management *source.Live
	namespace  string
	notes      []string
	progress   *progress
}

// surroundings connects, if need be. A user with rights to one namespace is taken to have them where the inputs are.
func (a *app) surroundings(ctx context.Context, inputNamespace string) (*surroundings, error) {
	around := &surroundings{namespace: a.namespace(), progress: newProgress(a.ErrOut, a.stderr)}
	var err error
	switch {
	case a.judging.local:
	case a.judging.snapshot != "":
		around.snapshot, err = a.readSnapshot(a.judging.snapshot)
		if err == nil {
			around.source = around.snapshot
			around.namespace = cmp.Or(*a.config.Namespace, around.snapshot.Namespace(), around.namespace)
		}
	default:
		var configured bool
		if configured, err = a.hasKubeconfig(); err == nil && !configured {
			around.notes = append(around.notes, "No kubeconfig names a cluster, so the input files are all that is known, as with --local.")
		} else if err == nil {
			around.live, err = a.connect(ctx, a.config, source.LiveOptions{Namespace: cmp.Or(inputNamespace, around.namespace), Progress: around.progress.show})
			around.source = around.live
		}
	}
	return around, err
}

// failure returns the first request that a live cluster failed for another cause than a lack of rights.
func (s *surroundings) failure() error {
	for _, live := range []*source.Live{s.live, s.management} {
		if live != nil && live.Failure() != nil {
			return live.Failure()
		}
	}
	return nil
}

// namespace is that of -n, else of the context. A kubeconfig that cannot be read is reported only where a cluster is needed.
func (a *app) namespace() string {
	if *a.config.Namespace != "" {
		return *a.config.Namespace
	}
	if kubeconfig, err := a.config.ToRawKubeConfigLoader().RawConfig(); err == nil {
		if context := kubeconfig.Contexts[cmp.Or(*a.config.Context, kubeconfig.CurrentContext)]; context != nil && context.Namespace != "" {
			return context.Namespace
		}
	}
	return "default"
}

// hasKubeconfig keeps the client from falling back to localhost:8080, or to the cluster that a CI job happens to run in.
func (a *app) hasKubeconfig() (bool, error) {
	kubeconfig, err := a.config.ToRawKubeConfigLoader().RawConfig()
	if err != nil && !errors.Is(err, genericclioptions.ErrEmptyConfig) {
		return false, fmt.Errorf("cannot read the kubeconfig: %w", err)
	}
	if *a.config.APIServer != "" || *a.config.ClusterName != "" {
		return true, nil
	}
	name := cmp.Or(*a.config.Context, kubeconfig.CurrentContext)
	if name == "" {
		return false, a.unusableKubeconfig(len(kubeconfig.Contexts) > 0)
	}
	if context := kubeconfig.Contexts[name]; context == nil || kubeconfig.Clusters[context.Cluster] == nil {
		return false, fmt.Errorf("the kubeconfig has no context %q with a cluster", name)
	}
	return true, nil
}

// unusableKubeconfig is the error for a kubeconfig that was named and has no current context.
// Naming the null device is the usual way to have none.
func (a *app) unusableKubeconfig(hasContexts bool) error {
	named := cmp.Or(*a.config.KubeConfig, os.Getenv(clientcmd.RecommendedConfigPathEnvVar))
	switch {
	case named == "" || named == os.DevNull:
		return nil
	case hasContexts:
		return fmt.Errorf("the kubeconfig %s has no current context: choose one with --context, or pass --local", named)
	}
	return fmt.Errorf("the kubeconfig %s does not exist or has no context: correct its path, or pass --local", named)
}

func (a *app) connect(ctx context.Context, flags *genericclioptions.ConfigFlags, options source.LiveOptions) (*source.Live, error) {
	config, err := flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.UserAgent = "kubectl-gpupolicy/" + a.version
	options.Timeout = config.Timeout
	if *flags.Timeout == "" {
		options.Timeout = defaultRequestTimeout
	}
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	live, err := source.Connect(ctx, config, options)
	if err == nil {
		return live, nil
	}
	// Without a scheme, a user part would not be known for one when it is printed.
	host := config.Host
	if !strings.Contains(host, "://") {
		host = host[strings.LastIndex(host, "@")+1:]
	}
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("the cluster at %s refuses your credentials: %w", host, err)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return nil, fmt.Errorf("cannot reach the cluster at %s: %w; --local works without it", host, err)
}

// connectManagement takes only the kubeconfig and the timeout from the flags: the others name the workload cluster.
func (a *app) connectManagement(ctx context.Context) (*source.Live, error) {
	flags := genericclioptions.NewConfigFlags(true)
	flags.KubeConfig, flags.Timeout, flags.Context = a.config.KubeConfig, a.config.Timeout, &a.judging.management
	if kubeconfig, err := flags.ToRawKubeConfigLoader().RawConfig(); err != nil || kubeconfig.Contexts[a.judging.management] == nil {
		return nil, errors.Join(fmt.Errorf("--management-context: the kubeconfig has no context %q", a.judging.management), err)
	}
	namespace, _, err := flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, err
	}
	return a.connect(ctx, flags, source.LiveOptions{Namespace: namespace})
}

func (a *app) readSnapshot(name string) (*source.Snapshot, error) {
	if name == "-" {
		return source.ReadSnapshot(stdinName, a.In)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, openError(name, err)
	}
	defer func() { _ = file.Close() }()
	return source.ReadSnapshot(name, file)
}
