package docs

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/cli/render"
)

// looks gives each of the styles that the renderer uses a place in a dark theme.
var looks = map[string]string{
	"1": `font-weight="bold"`, "2": `fill="#8b949e"`,
	"31": `fill="#ff7b72"`, "32": `fill="#7ee787"`, "35": `fill="#d2a8ff"`, "36": `fill="#79c0ff"`,
}

func TestThePictureIsCurrent(t *testing.T) {
	const margin, lineHeight, charWidth = 16, 18, 7.9
	s := scenarios(t)[0]
	out := runOn(t, render.Terminal{Width: pageWidth, Color: true}, asking(s, s.File)...)
	lines := strings.Split("\x1b[2m$\x1b[0m kubectl gpupolicy "+strings.Join(s.Args, " ")+"\n"+strings.TrimSpace(out), "\n")
	styled := regexp.MustCompile("\x1b\\[([0-9]+)m([^\x1b]*)\x1b\\[0m")
	var body strings.Builder
	widest := 0
	for i, line := range lines {
		widest = max(widest, ansi.StringWidth(line))
		line = styled.ReplaceAllStringFunc(html.EscapeString(line), func(span string) string {
			match := styled.FindStringSubmatch(span)
			return "<tspan " + looks[match[1]] + ">" + match[2] + "</tspan>"
		})
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" xml:space=\"preserve\">%s</text>\n", margin, margin+lineHeight*(i+1)-4, line)
	}
	if strings.Contains(body.String(), "\x1b") || !strings.Contains(body.String(), looks["31"]) {
		t.Fatalf("the colours were not all translated:\n%q", body.String())
	}
	keepCurrent(t, "docs/explain.svg", fmt.Sprintf(
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%.0f\" height=\"%d\" font-family=\"ui-monospace, 'DejaVu Sans Mono', Menlo, Consolas, monospace\" font-size=\"13\" fill=\"#e6edf3\">\n"+
			"<rect width=\"100%%\" height=\"100%%\" rx=\"8\" fill=\"#0d1117\"/>\n%s</svg>\n",
		2*margin+charWidth*float64(widest), 2*margin+lineHeight*len(lines), &body))
}
