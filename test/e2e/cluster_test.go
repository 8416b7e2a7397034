//go:build e2e

// Package e2e runs the built plugin through kubectl against real control planes on loopback.
package e2e

import (
	"bytes"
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
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

var (
	assets = os.Getenv("KUBEBUILDER_ASSETS")
	// root is the repository.
	root, _ = filepath.Abs("../..")
)

func TestMain(m *testing.M) {
	for _, program := range []string{filepath.Join(assets, "etcd"), filepath.Join(assets, "kube-apiserver"), filepath.Join(assets, "kubectl"), filepath.Join(root, "bin", "kubectl-gpupolicy")} {
		if _, err := os.Stat(program); err != nil {
			fmt.Fprintf(os.Stderr, "%v\nRun make e2e, which builds the plugin and sets KUBEBUILDER_ASSETS.\n", err)
			os.Exit(1)
		}
	}
	os.Exit(m.Run())
}

// controlPlane is an etcd and an API server that live as long as a test.
// Its users are admin, and dev, who has no rights until some are bound.
type controlPlane struct {
	t          *testing.T
	dir        string
	server     string
	kubeconfig string
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freePorts(t *testing.T, n int) (ports []int) {
	for range n {
		listener := must[net.Listener](t)(net.Listen("tcp", "127.0.0.1:0"))
		defer func() { check(t, listener.Close()) }()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

func startCluster(t *testing.T) *controlPlane {
	t.Helper()
	ports := freePorts(t, 3)
	c := &controlPlane{t: t, dir: t.TempDir(), server: fmt.Sprintf("https://127.0.0.1:%d", ports[2])}
	key := must[*rsa.PrivateKey](t)(rsa.GenerateKey(rand.Reader, 2048))
	keyFile := c.write("account.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	etcd := fmt.Sprintf("http://127.0.0.1:%d", ports[0])
	c.start("etcd", "--data-dir", filepath.Join(c.dir, "etcd"), "--unsafe-no-fsync", "--listen-client-urls", etcd,
		"--advertise-client-urls", etcd, "--listen-peer-urls", fmt.Sprintf("http://127.0.0.1:%d", ports[1]))
	c.start("kube-apiserver", "--etcd-servers", etcd, "--cert-dir", filepath.Join(c.dir, "certs"), "--secure-port", fmt.Sprint(ports[2]),
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.96.0.0/16", "--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--token-auth-file", c.write("tokens.csv", "admin-token,admin,1,system:masters\ndev-token,dev,2,developers\n"),
		"--authorization-mode", "RBAC", "--allow-privileged", "--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition")
	c.kubeconfig = c.writeKubeconfig("admin", c.config("admin"))
	c.eventually("the API server is ready", func() bool { return c.try("", "get", "--raw", "/readyz").code == 0 })
	return c
}

func (c *controlPlane) start(program string, args ...string) {
	c.t.Helper()
	log := must[*os.File](c.t)(os.Create(filepath.Join(c.dir, program+".log")))
	cmd := exec.Command(filepath.Join(assets, program), args...)
	cmd.Stdout, cmd.Stderr = log, log
	check(c.t, cmd.Start())
	c.t.Cleanup(func() {
		// Wait reports the kill.
		_, _, _ = cmd.Process.Kill(), cmd.Wait(), log.Close()
	})
}

func (c *controlPlane) write(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.dir, name)
	check(c.t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

// config has one context, lab, for the given user.
func (c *controlPlane) config(user string) *clientcmdapi.Config {
	return &clientcmdapi.Config{
		CurrentContext: "lab",
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: c.server, CertificateAuthority: filepath.Join(c.dir, "certs", "apiserver.crt")}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"user": {Token: user + "-token"}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "user"}},
	}
}

func (c *controlPlane) writeKubeconfig(name string, config *clientcmdapi.Config) string {
	c.t.Helper()
	path := filepath.Join(c.dir, "kubeconfig-"+name)
	check(c.t, clientcmd.WriteToFile(*config, path))
	return path
}

// with returns the same cluster behind another kubeconfig.
func (c *controlPlane) with(name string, config *clientcmdapi.Config) *controlPlane {
	other := *c
	other.kubeconfig = c.writeKubeconfig(name, config)
	return &other
}

// in returns the same cluster for a subtest.
func (c *controlPlane) in(t *testing.T) *controlPlane {
	other := *c
	other.t = t
	return &other
}

func (c *controlPlane) restConfig() *rest.Config {
	config := must[*rest.Config](c.t)(clientcmd.BuildConfigFromFlags("", c.kubeconfig))
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	return config
}

func (c *controlPlane) eventually(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(c.dir, "kube-apiserver.log"))
			c.t.Fatalf("gave up waiting until %s; the server's log ends:\n%s", what, log[max(len(log)-2000, 0):])
		}
	}
}

// outcome is how a command ended.
type outcome struct {
	stdout, stderr string
	code           int
}

func (o outcome) String() string { return fmt.Sprintf("exit %d\n%s%s", o.code, o.stdout, o.stderr) }

func (o outcome) firstLine() string {
	line, _, _ := strings.Cut(o.stdout, "\n")
	return line
}

func (c *controlPlane) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(assets, "kubectl"), args...)
	cmd.Dir = root
	cmd.Env = []string{"KUBECONFIG=" + c.kubeconfig, "HOME=" + c.dir, "PATH=" + filepath.Join(root, "bin") + ":" + assets + ":/usr/bin:/bin"}
	return cmd
}

func finish(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// try runs kubectl in the repository's root.
func (c *controlPlane) try(stdin string, args ...string) outcome {
	c.t.Helper()
	cmd := c.command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	return finish(c.t, cmd)
}

// run is try for a command line whose exit code is known.
func (c *controlPlane) run(code int, stdin, line string) outcome {
	c.t.Helper()
	result := c.try(stdin, strings.Fields(line)...)
	if result.code != code {
		c.t.Fatalf("kubectl %s: want exit %d, got %s", line, code, result)
	}
	return result
}

func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func forbid(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q must not be in:\n%s", part, text)
		}
	}
}
