package cli

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/render"
)

// buildVersion prefers the release build's stamp to what go install records.
func buildVersion(stamped string) string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) newVersionCommand() *cobra.Command {
	var format *choice
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the plugin's version",
		Example: "  kubectl gpupolicy version",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if format.value != formatText {
				return render.Value(a.Out, format.value, map[string]string{"version": a.version})
			}
			_, err := fmt.Fprintln(a.Out, "kubectl gpupolicy", a.version)
			return err
		},
	}
	format = addOutputFlag(cmd, formatText, formatJSON, formatYAML)
	return cmd
}
