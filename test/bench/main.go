//go:build unix

// Command bench measures the plugin beside the tools that people would run instead, on generated
// inputs. It checks every answer, and fails if one is wrong or a target is missed. Run it with make bench.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gpupolicy/kubectl-gpupolicy/test/controlplane"
)

type bench struct {
	assets, plugin, kubeconform string
	inputs, only                string
	runs                        int

	ctx    context.Context
	dir    string
	table  *table
	plane  *controlplane.ControlPlane
	config *rest.Config
	client *kubernetes.Clientset
	// inputFault is why an input could not be written, which makes the command that reads it fail.
	inputFault error
}

func main() {
	b := &bench{table: &table{out: os.Stdout}}
	flag.StringVar(&b.assets, "assets", "", "the directory with etcd, kube-apiserver and kubectl")
	flag.StringVar(&b.plugin, "plugin", "", "the built plugin")
	flag.StringVar(&b.kubeconform, "kubeconform", "", "the built kubeconform")
	flag.StringVar(&b.inputs, "inputs", "", "a directory to keep the inputs in; a file that is there already is used as it is")
	flag.StringVar(&b.only, "only", "", "measure only the parts whose name has this in it: check, fleet, wide-job, device-claim, load or live")
	flag.IntVar(&b.runs, "runs", 3, "how often the slowest commands run; quicker ones run a multiple of it")
	flag.Parse()
	b.ctx, _ = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := b.measureAll(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) measureAll() (err error) {
	if b.assets == "" || b.plugin == "" || b.kubeconform == "" || b.runs < 1 {
		return errors.New("give -assets, -plugin and -kubeconform, as make bench does, and at least one run")
	}
	if b.dir, err = os.MkdirTemp("", "bench"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(b.dir) }()
	if b.plane, err = controlplane.Start(b.ctx, b.assets, b.dir); err != nil {
		return err
	}
	defer b.plane.Stop()
	if err := b.connect(); err != nil {
		return err
	}
	fmt.Printf("%s/%s, %d cores, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	b.table.header()
	for _, each := range b.parts() {
		if !strings.Contains(each.name, b.only) {
			continue
		}
		if err := each.measure(); err != nil {
			return errors.Join(b.inputFault, err)
		}
	}
	if b.table.short > 0 {
		return fmt.Errorf("targets missed: %d", b.table.short)
	}
	return nil
}

type part struct {
	name    string
	measure func() error
}

// parts ends with the live cluster, which makes this program large and keeps the server busy.
func (b *bench) parts() []part {
	parts := []part{
		{"check-many", b.largeCheck}, {"check-one", b.smallCheck},
		{"fleet-pod", b.largeSnapshot}, {"fleet-nodes", b.nodeReport}, {"fleet-snapshot", b.writtenSnapshot},
		{"wide-job", b.wideJob}, {"device-claim", b.deviceClaims},
	}
	for _, each := range loads {
		parts = append(parts, part{"load-" + each.name, func() error { return b.growth(each) }})
	}
	return append(parts, part{"live", b.live})
}

func (b *bench) connect() (err error) {
	if b.config, err = b.plane.RESTConfig(); err != nil {
		return err
	}
	if b.client, err = kubernetes.NewForConfig(b.config); err != nil {
		return err
	}
	return clientcmd.WriteToFile(*b.plane.Kubeconfig("admin"), b.kubeconfig())
}

func (b *bench) kubectl() string    { return filepath.Join(b.assets, "kubectl") }
func (b *bench) kubeconfig() string { return filepath.Join(b.dir, "kubeconfig") }

// input returns the path of a generated file.
func (b *bench) input(name string, generate func(io.Writer) error) string {
	path := filepath.Join(cmp.Or(b.inputs, b.dir), name)
	if _, err := os.Stat(path); err != nil {
		b.inputFault = errors.Join(b.inputFault, writeFile(path, generate))
	}
	return path
}

func writeFile(path string, generate func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	return errors.Join(generate(out), out.Flush(), file.Close())
}
