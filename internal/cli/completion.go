package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	"k8s.io/kubectl/pkg/util/completion"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const noFiles = cobra.ShellCompDirectiveNoFileComp

func newCompletionCommand() *cobra.Command {
	shells := []string{"bash", "zsh", "fish", "powershell"}
	return &cobra.Command{
		Use:   "completion (bash | zsh | fish | powershell)",
		Short: "Print a shell's completion script for the standalone program",
		Long: `Print a script that completes the plugin's program when it is run by its own
name. It leaves kubectl's completion alone. In bash it needs bash-completion.

To complete "kubectl gpupolicy" itself, put this script on PATH, executable,
with the name kubectl_complete-gpupolicy:

  #!/bin/sh
  exec kubectl gpupolicy __complete "$@"`,
		Example: `  # For ~/.bashrc; in ~/.zshrc, say zsh
  source <(kubectl gpupolicy completion bash)

  # For fish
  kubectl gpupolicy completion fish | source`,
		ValidArgs:             shells,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			root, out := cmd.Root(), cmd.OutOrStdout()
			switch strings.Join(args, " ") {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return fmt.Errorf("name one shell: %s", phrase.Or(shells))
		},
	}
}

// completeFlag panics for a flag that does not exist, which any test of the command line shows.
func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err)
	}
}

func (a *app) registerCompletions(root *cobra.Command) {
	fromKubeconfig := func(list func(string) []string) cobra.CompletionFunc {
		return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			completion.SetFactoryForCompletion(cmdutil.NewFactory(a.config))
			return slices.Sorted(slices.Values(list(typed))), noFiles
		}
	}
	completeFlag(root, "context", fromKubeconfig(completion.ListContextsInConfig))
	completeFlag(root, "cluster", fromKubeconfig(completion.ListClustersInConfig))
	completeFlag(root, "user", fromKubeconfig(completion.ListUsersInConfig))
	completeFlag(root, "deny", completeRuleIDs)
	completeFlag(root, "ignore", completeRuleIDs)
	completeFlag(root, "namespace", func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		if !a.mayDial() {
			return nil, noFiles
		}
		return completion.CompGetResource(cmdutil.NewFactory(a.config), "namespace", typed), noFiles
	})
	for _, cmd := range root.Commands() {
		if cmd.Flags().Lookup("management-context") != nil {
			completeFlag(cmd, "management-context", fromKubeconfig(completion.ListContextsInConfig))
		}
	}
}

func (a *app) mayDial() bool {
	configured, _ := a.hasKubeconfig()
	return configured && !a.judging.local && a.judging.snapshot == ""
}

func (a *app) completeSubjects(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if a.mayDial() {
		return completion.ResourceTypeAndNameCompletionFunc(cmdutil.NewFactory(a.config))(cmd, args, typed)
	}
	var types []string
	for _, kind := range modelledKinds() {
		if name := strings.ToLower(kind.Kind); len(args) == 0 && strings.HasPrefix(name, typed) {
			types = append(types, name)
		}
	}
	return types, noFiles
}

func completeRules(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, noFiles
	}
	return completeRuleIDs(cmd, args, typed)
}

func completeRuleIDs(_ *cobra.Command, _ []string, typed string) (ids []string, _ cobra.ShellCompDirective) {
	for _, rule := range allRules() {
		if strings.HasPrefix(rule.ID, typed) {
			ids = append(ids, cobra.CompletionWithDesc(rule.ID, render.FirstSentence(rule.Doc)))
		}
	}
	return ids, noFiles
}

func completeReleases(_ *cobra.Command, _ []string, typed string) (candidates []string, _ cobra.ShellCompDirective) {
	directive := noFiles
	for _, component := range explain.Components() {
		prefix := component.Name + "="
		if !strings.Contains(typed, "=") {
			candidates, directive = append(candidates, prefix), noFiles|cobra.ShellCompDirectiveNoSpace
			continue
		}
		releases := component.Releases
		if component.Default == "" {
			releases = slices.Concat(releases, []string{rules.Main, rules.None})
		}
		for _, release := range releases {
			candidates = append(candidates, prefix+release)
		}
	}
	return slices.DeleteFunc(candidates, func(candidate string) bool { return !strings.HasPrefix(candidate, typed) }), directive
}
