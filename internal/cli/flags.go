package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/dryrun"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const (
	formatText = "text"
	formatJSON = "json"
	formatYAML = "yaml"
)

// choice is a flag that takes one of a few words. The first is its default.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use %s", phrase.Or(c.allowed))
	}
	c.value = value
	return nil
}

func addChoiceFlag(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) *choice {
	flag := &choice{value: allowed[0], allowed: allowed}
	cmd.Flags().VarP(flag, name, shorthand, fmt.Sprintf("%s: %s.", usage, phrase.Or(allowed)))
	completeFlag(cmd, name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return flag
}

func addOutputFlag(cmd *cobra.Command, formats ...string) *choice {
	return addChoiceFlag(cmd, "output", "o", "Output format", formats...)
}

// judgingFlags say what the engine knows and how it judges.
type judgingFlags struct {
	local, replace       bool
	snapshot, management string
	assume, deny, ignore []string
	toleration           choice
	askServer            bool
}

func (f *judgingFlags) addPolicyFlags(root *cobra.Command) {
	root.PersistentFlags().StringSliceVar(&f.deny, "deny", nil, "A rule whose warnings become denials. Repeatable.")
	root.PersistentFlags().StringSliceVar(&f.ignore, "ignore", nil, "A rule whose warnings are dropped. Repeatable.")
}

func (f *judgingFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.local, "local", false, "Contact no cluster: the input files are all that is known.")
	flags.StringVar(&f.snapshot, "snapshot", "", "A v1 List that stands in for the whole cluster.")
	flags.StringSliceVar(&f.assume, "assume", nil, "COMPONENT=RELEASE, such as fluid=v1.0.8, in place of detection. Repeatable.")
	flags.BoolVar(&f.replace, "replace", false, "An input replaces its stored object whole. The default merges as kubectl apply does.")
	flags.StringVar(&f.management, "management-context", "", "The kubeconfig context of the cluster that holds the Cluster API node groups.")
	completeFlag(cmd, "assume", completeReleases)
	f.toleration = choice{value: "auto", allowed: []string{"auto", "on", "off"}}
	toleration := strings.TrimPrefix(rules.TolerationFlag, "--")
	flags.Var(&f.toleration, toleration, "Whether the cluster runs the admission plugin ExtendedResourceToleration: on, off, or auto to infer it from its pods.")
	completeFlag(cmd, toleration, cobra.FixedCompletions(f.toleration.allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (f *judgingFlags) options() (explain.Options, error) {
	options := explain.Options{Replace: f.replace, Deny: f.deny, Ignore: f.ignore, Rules: []rules.Rule{dryrun.Rule(nil)}}
	if f.local && (f.snapshot != "" || f.management != "") {
		return options, fmt.Errorf("--local means that the files are all that is known: it does not go with --snapshot or --management-context")
	}
	if f.toleration.value == "on" || f.toleration.value == "off" {
		options.ExtendedResourceToleration = new(f.toleration.value == "on")
	}
	var err error
	if options.Assume, err = parseReleases("--assume", f.assume...); err != nil {
		return options, err
	}
	return options, options.Validate()
}

func parseReleases(flag string, pairs ...string) (map[string]string, error) {
	releases := map[string]string{}
	for _, pair := range pairs {
		component, release, ok := strings.Cut(pair, "=")
		if !ok || release == "" {
			return nil, fmt.Errorf("%s takes COMPONENT=RELEASE, such as fluid=v1.0.8, not %q", flag, pair)
		}
		releases[component] = release
	}
	return releases, nil
}

// allRules adds the rule that only the command line has to the built-in ones.
func allRules() []rules.Rule { return append(explain.Rules(), dryrun.Rule(nil)) }
