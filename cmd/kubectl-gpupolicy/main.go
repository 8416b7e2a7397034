// Command kubectl-gpupolicy predicts and explains what a GPU cluster does to a workload.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli"
	_ "github.com/gpupolicy/kubectl-gpupolicy/internal/lib/pacing"
	_ "github.com/gpupolicy/kubectl-gpupolicy/internal/lib/untranslated"
)

// version is set by the release build. Without it, the module's own is used.
var version string

const (
	exitInterrupted = 130
	// cleanUpTime is what an interrupted command gets before the process ends, as it must when it waits for input.
	cleanUpTime = 200 * time.Millisecond
)

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		time.Sleep(cleanUpTime)
		os.Exit(exitInterrupted)
	})
	code := cli.Main(ctx, version, os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr})
	if ctx.Err() != nil {
		code = exitInterrupted
	}
	os.Exit(code)
}
