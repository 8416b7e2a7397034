//go:build e2e

// Package e2e runs the built plugin through kubectl against real control planes on loopback.
package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gpupolicy/kubectl-gpupolicy/test/controlplane"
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
type controlPlane struct {
	t          *testing.T
	plane      *controlplane.ControlPlane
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

func startCluster(t *testing.T, flags ...string) *controlPlane {
	t.Helper()
	c := &controlPlane{t: t, dir: t.TempDir()}
	c.plane = must[*controlplane.ControlPlane](t)(controlplane.Start(t.Context(), assets, c.dir, flags...))
	t.Cleanup(c.plane.Stop)
	c.server, c.kubeconfig = c.plane.Server, c.writeKubeconfig("admin", c.config("admin"))
	return c
}

func (c *controlPlane) start(program string, args ...string) {
	c.t.Helper()
	check(c.t, c.plane.Run(program, args...))
}

func (c *controlPlane) write(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.dir, name)
	check(c.t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

func (c *controlPlane) config(user string) *clientcmdapi.Config { return c.plane.Kubeconfig(user) }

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
	check(c.t, c.plane.Await(c.t.Context(), what, holds))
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
