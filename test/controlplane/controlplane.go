// Package controlplane runs a throwaway etcd and API server on loopback, for tests and benchmarks.
package controlplane

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const patience = 2 * time.Minute

// ControlPlane has the users admin, and dev, who has no rights until some are bound.
type ControlPlane struct {
	// Server is the API server's URL.
	Server string

	assets, dir string
	running     []*exec.Cmd
}

// Start runs the programs that are in assets with their state in dir, and waits until they are ready.
// The flags are further ones for the API server.
func Start(ctx context.Context, assets, dir string, flags ...string) (*ControlPlane, error) {
	c := &ControlPlane{assets: assets, dir: dir}
	if err := c.start(ctx, flags); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *ControlPlane) start(ctx context.Context, flags []string) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	keyFile, tokenFile := filepath.Join(c.dir, "account.key"), filepath.Join(c.dir, "tokens.csv")
	const tokens = "admin-token,admin,1,system:masters\ndev-token,dev,2,developers\n"
	if err := errors.Join(writeKey(keyFile), os.WriteFile(tokenFile, []byte(tokens), 0o600)); err != nil {
		return err
	}
	c.Server = fmt.Sprintf("https://127.0.0.1:%d", ports[2])
	etcd := fmt.Sprintf("http://127.0.0.1:%d", ports[0])
	if err := c.Run("etcd", "--data-dir", filepath.Join(c.dir, "etcd"), "--unsafe-no-fsync", "--listen-client-urls", etcd,
		"--advertise-client-urls", etcd, "--listen-peer-urls", fmt.Sprintf("http://127.0.0.1:%d", ports[1])); err != nil {
		return err
	}
	flags = append(flags, "--etcd-servers", etcd, "--cert-dir", filepath.Join(c.dir, "certs"), "--secure-port", fmt.Sprint(ports[2]),
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.96.0.0/16", "--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile, "--token-auth-file", tokenFile,
		"--authorization-mode", "RBAC", "--allow-privileged", "--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition")
	if err := c.Run("kube-apiserver", flags...); err != nil {
		return err
	}
	return c.Await(ctx, "the API server is ready", func() bool { return c.ready(ctx) })
}

func freePorts(n int) (ports []int, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

func writeKey(path string) error {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600)
}

// ready makes a new client each time, since the server writes its certificate as it starts.
func (c *ControlPlane) ready(ctx context.Context) bool {
	config, err := c.RESTConfig()
	if err != nil {
		return false
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	return err == nil && client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil
}

// Run starts one more of the programs, such as kube-scheduler.
func (c *ControlPlane) Run(program string, args ...string) error {
	log, err := os.Create(filepath.Join(c.dir, program+".log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(filepath.Join(c.assets, program), args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	c.running = append(c.running, cmd)
	return nil
}

// Stop ends all programs.
func (c *ControlPlane) Stop() {
	for _, cmd := range slices.Backward(c.running) {
		// Wait reports the kill.
		_, _ = cmd.Process.Kill(), cmd.Wait()
	}
}

// Await waits until something holds. If it never does, the error quotes the API server's log.
func (c *ControlPlane) Await(ctx context.Context, what string, holds func() bool) error {
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, patience, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(c.dir, "kube-apiserver.log"))
		return fmt.Errorf("gave up waiting until %s: %w; the server's log ends:\n%s", what, err, log[max(len(log)-2000, 0):])
	}
	return nil
}

// Kubeconfig has one context, lab, for the given user.
func (c *ControlPlane) Kubeconfig(user string) *clientcmdapi.Config {
	return &clientcmdapi.Config{
		CurrentContext: "lab",
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: c.Server, CertificateAuthority: filepath.Join(c.dir, "certs", "apiserver.crt")}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"user": {Token: user + "-token"}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "user"}},
	}
}

// RESTConfig is for a client that acts as admin, with no limit on its rate.
func (c *ControlPlane) RESTConfig() (*rest.Config, error) {
	config, err := clientcmd.NewDefaultClientConfig(*c.Kubeconfig("admin"), nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	return config, nil
}
