package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
)

func (a *app) newRulesCommand() *cobra.Command {
	var format *choice
	cmd := &cobra.Command{
		Use:   "rules [ID | SYSTEM]",
		Short: "List the rules, or describe one",
		Example: `  kubectl gpupolicy rules
  kubectl gpupolicy rules fluid
  kubectl gpupolicy rules fluid/cache-affinity`,
		Args:                  cobra.MaximumNArgs(1),
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     completeRules,
		RunE: func(_ *cobra.Command, args []string) error {
			return a.printRules(strings.Join(args, ""), format.value)
		},
	}
	format = addOutputFlag(cmd, formatText, formatJSON, formatYAML)
	return cmd
}

func (a *app) printRules(name, format string) error {
	var entries []render.RuleEntry
	for _, rule := range allRules() {
		if name == "" || rule.ID == name || strings.HasPrefix(rule.ID, name+"/") {
			entries = append(entries, render.Describe(rule))
		}
	}
	slices.SortFunc(entries, func(a, b render.RuleEntry) int { return strings.Compare(a.ID, b.ID) })
	switch {
	case len(entries) == 0:
		// Validation names the nearest id.
		return explain.Options{Deny: []string{name}}.Validate()
	case format != formatText:
		return render.Value(a.Out, format, map[string]any{"apiVersion": "gpupolicy/v1", "kind": "RuleList", "rules": entries})
	case entries[0].ID == name:
		render.RulePage(a.Out, a.stdout, entries[0])
		return nil
	}
	return render.RuleList(a.Out, a.stdout, entries)
}
