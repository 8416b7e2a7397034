// Package cli turns a command line into calls of the engine, with one file for each command.
package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // OIDC, as in kubectl.
	"k8s.io/klog/v2"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
)

// Shells complete the program by its file's name; help calls it what users type.
const (
	programName = "kubectl-gpupolicy"
	displayName = "kubectl gpupolicy"
)

// These end a command that has already printed its answer.
var (
	errFindings = errors.New("findings or differences")
	errReported = errors.New("a denial or an input error")
)

// app is what all commands share.
type app struct {
	genericiooptions.IOStreams
	version string
	config  *genericclioptions.ConfigFlags
	// stdout and stderr describe Out and ErrOut.
	stdout, stderr render.Terminal
	judging        judgingFlags
}

// Main runs a command line and returns its exit code. It is the one place that decides that code.
func Main(ctx context.Context, version string, args []string, streams genericiooptions.IOStreams) int {
	// The client libraries log what we report ourselves, in our own words.
	klog.SetLogger(logr.Discard())
	a := &app{
		IOStreams: streams, version: buildVersion(version), config: genericclioptions.NewConfigFlags(true),
		stdout: describeTerminal(streams.Out), stderr: describeTerminal(streams.ErrOut),
	}
	root := a.newRootCommand()
	root.SetArgs(append([]string{}, args...))
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errFindings):
		return 1
	case ctx.Err() == nil && !errors.Is(err, errReported):
		render.Failure(a.ErrOut, a.stderr, err)
	}
	return 2
}

func describeTerminal(out io.Writer) render.Terminal {
	if described, ok := out.(interface{ Terminal() render.Terminal }); ok {
		return described.Terminal()
	}
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		// A pipe is wrapped only on request.
		columns, _ := strconv.Atoi(os.Getenv("COLUMNS"))
		return render.Terminal{Width: max(columns, 0)}
	}
	const usualWidth, widestReadable = 80, 120
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil || width <= 0 {
		width = usualWidth
	}
	return render.Terminal{Width: min(width, widestReadable), Interactive: true, Color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   programName,
		Short: "Predict and explain what a GPU cluster does to a workload",
		Long: `Predict and explain what Fluid, Grove, Cluster API, KubeRay, Kueue and the
scheduler do to a GPU workload, from files or from a live cluster. It only reads.`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: displayName},
		SilenceErrors: true,
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	// Empty tells a timeout that was not given from 0, which means none.
	*a.config.Timeout = ""
	a.config.AddFlags(root.PersistentFlags())
	root.PersistentFlags().Lookup("request-timeout").Usage += " The default is " + defaultRequestTimeout.String() + "."
	a.judging.addPolicyFlags(root)
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		_, err := a.judging.options()
		return err
	}
	groups := templates.CommandGroups{
		{Message: "Ask:", Commands: []*cobra.Command{a.newExplainCommand(), a.newDiffCommand(), a.newCheckCommand()}},
		{Message: "Look up and keep:", Commands: []*cobra.Command{a.newRulesCommand(), a.newSnapshotCommand()}},
	}
	groups.Add(root)
	root.AddCommand(a.newVersionCommand(), newCompletionCommand(), newOptionsCommand())
	help := templates.ActsAsRootCommand(root, []string{"options"}, groups...)
	for _, cmd := range groups[0].Commands {
		help.ExposeFlags(cmd, "deny", "ignore")
	}
	useDisplayName(root)
	a.registerCompletions(root)
	return root
}

// useDisplayName mends the one line of kubectl's help template that ignores the display name.
func useDisplayName(root *cobra.Command) {
	usage := root.UsageFunc()
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		var text strings.Builder
		out := cmd.OutOrStderr()
		cmd.SetOut(&text)
		defer cmd.SetOut(out)
		if err := usage(cmd); err != nil {
			return err
		}
		_, err := io.WriteString(out, strings.ReplaceAll(text.String(), programName, displayName))
		return err
	})
}

// newOptionsCommand lists the global flags, to which kubectl's help template refers.
func newOptionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "options",
		Short: "Print the flags that all commands take",
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Usage() },
	}
	templates.UseOptionsTemplates(cmd)
	return cmd
}
