//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// newcomer has a home outside the checkout, with kubectl, one manifest and no kubeconfig.
type newcomer struct {
	t         *testing.T
	home, bin string
}

func newNewcomer(t *testing.T) newcomer {
	home := t.TempDir()
	example := must[[]byte](t)(os.ReadFile(filepath.Join(root, "examples", "fluid", "train.yaml")))
	check(t, os.WriteFile(filepath.Join(home, "train.yaml"), example, 0o600))
	return newcomer{t: t, home: home, bin: filepath.Join(home, "krew", "bin")}
}

func (n newcomer) run(code int, program string, args ...string) string {
	n.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = n.home
	cmd.Env = []string{"HOME=" + n.home, "PATH=" + n.bin + ":" + assets + ":/usr/bin:/bin", "KREW_ROOT=" + filepath.Dir(n.bin), "KREW_NO_UPGRADE_CHECK=1"}
	result := finish(n.t, cmd)
	if result.code != code {
		n.t.Fatalf("%s: want exit %d, got %s", cmd, code, result)
	}
	return result.stdout
}

func (n newcomer) kubectl(code int, args ...string) string {
	n.t.Helper()
	return n.run(code, filepath.Join(assets, "kubectl"), args...)
}

func (n newcomer) diffsManifest() {
	n.t.Helper()
	expect(n.t, n.kubectl(1, "gpupolicy", "diff", "-f", "train.yaml"), "+++ Pod ml/train (as admitted)", "key: fluid.io/s-ml-imagenet")
}

// develop runs a program in the test's own environment, which has Go and its caches.
func develop(t *testing.T, dir string, words ...string) string {
	t.Helper()
	cmd := exec.Command("env", words...)
	cmd.Dir = dir
	result := finish(t, cmd)
	if result.code != 0 {
		t.Fatalf("%s: %s", cmd, result)
	}
	return strings.TrimSpace(result.stdout)
}

func TestInstallWithKrew(t *testing.T) {
	dist, tools := t.TempDir(), develop(t, root, "hack/tool", "krew")
	develop(t, root, "make", "dist", "PLATFORMS=host", "DIST="+dist)
	archives := must[[]string](t)(filepath.Glob(filepath.Join(dist, "*.tar.gz")))
	if len(archives) != 1 {
		t.Fatalf("want one archive, got %q", archives)
	}
	user, manifest := newNewcomer(t), filepath.Join(dist, "gpupolicy.yaml")
	user.run(0, filepath.Join(tools, "validate-krew-manifest"), "-manifest", manifest, "-skip-install")
	user.run(0, filepath.Join(tools, "krew"), "install", "--manifest", manifest, "--archive", archives[0])
	user.diffsManifest()

	version := strings.Split(filepath.Base(archives[0]), "_")[1]
	expect(t, user.kubectl(0, "gpupolicy", "version"), "kubectl gpupolicy "+version+"\n")
	expect(t, user.run(0, "cat", filepath.Join("krew", "store", "gpupolicy", version, "LICENSE")), "Apache License")

	// The user does as the manifest's caveat says, and has completion.
	caveat := regexp.MustCompile(`cp .*\\\n.*`).Find(must[[]byte](t)(os.ReadFile(manifest)))
	user.run(0, "sh", "-c", string(caveat))
	expect(t, user.kubectl(0, "__complete", "gpupolicy", "check", "--fail-on", ""), "deny\nwarn\n")
}

func TestInstallWithGo(t *testing.T) {
	user, clone := newNewcomer(t), t.TempDir()
	develop(t, root, "git", "clone", "--quiet", "--no-tags", "file://"+root, clone)
	develop(t, clone, "git", "tag", "--no-sign", "v1.2.3")
	// With -trimpath, the build shares its cache with make dist.
	install := func(flag string) string {
		develop(t, clone, "GOBIN="+user.bin, "go", "install", "-trimpath", flag, "./cmd/kubectl-gpupolicy")
		return user.kubectl(0, "gpupolicy", "version")
	}
	expect(t, install("-buildvcs=false"), "kubectl gpupolicy v0.0.0-devel\n", "no record of its commit", "fluid")
	expect(t, install("-buildvcs=true"), "kubectl gpupolicy v1.2.3\n")
	expect(t, develop(t, clone, "hack/version"), "v1.2.3")

	check(t, os.RemoveAll(clone))
	user.diffsManifest()
}
