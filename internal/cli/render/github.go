package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// GitHub prints findings as workflow commands. A step shows only ten of each level, so the worst come first.
type GitHub struct {
	out io.Writer
	tally
	found []finding
}

// NewGitHub returns the printer for GitHub Actions.
func NewGitHub(out io.Writer) *GitHub { return &GitHub{out: out} }

// Print implements Printer.
func (g *GitHub) Print(result *rules.Result) error {
	g.found = append(g.found, g.add(result)...)
	return nil
}

// Close implements Printer.
func (g *GitHub) Close(ending Ending) error {
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	found := append(errorFindings(ending.Errors), g.found...)
	worstFirst(found)
	for _, f := range found {
		where := ""
		if f.source.File != "" {
			where = "file=" + Clean(property.Replace(RepositoryPath(f.source.File))) + ","
		}
		if f.Line > 0 {
			where += fmt.Sprintf("line=%d,", f.Line)
		}
		fmt.Fprintf(g.out, "::%s %stitle=%s::%s\n", level(f.Outcome, "notice"), where, property.Replace(f.Rule), data.Replace(f.message()))
	}
	_, err := fmt.Fprintln(g.out, g.sentence(ending))
	return err
}

// level is the same in SARIF and in a workflow command, but for the name of the lowest.
func level(outcome rules.Outcome, lowest string) string {
	switch outcome {
	case rules.Deny, rules.Block:
		return "error"
	case rules.Warn:
		return "warning"
	default:
		return lowest
	}
}
