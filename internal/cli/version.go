package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// unversioned is the version of a build that recorded neither a tag nor a commit, as with -buildvcs=false.
const unversioned = "v0.0.0-devel"

// buildVersion prefers the release build's stamp to what go install records.
func buildVersion(stamped string) string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return unversioned
}

func (a *app) newVersionCommand() *cobra.Command {
	var format *choice
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the plugin's version and the releases that it models",
		Example: "  kubectl gpupolicy version",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return a.printVersion(format.value) },
	}
	format = addOutputFlag(cmd, formatText, formatJSON, formatYAML)
	return cmd
}

func (a *app) printVersion(format string) error {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	text := fmt.Sprintf("%s %s\nBuilt with %s for %s", displayName, a.version, runtime.Version(), platform)
	if a.version == unversioned {
		text += ", from source with no record of its commit"
	}
	text += ". It models:\n"
	models := map[string][]string{}
	for _, component := range explain.Components() {
		models[component.Name] = append(append([]string{}, component.Releases...), rules.Main)
		text += fmt.Sprintf("  %-12s %s\n", component.Name, strings.Join(models[component.Name], " "))
	}
	if format != formatText {
		return render.Value(a.Out, format, map[string]any{"version": a.version, "go": runtime.Version(), "platform": platform, "models": models})
	}
	_, err := fmt.Fprint(a.Out, text)
	return err
}
