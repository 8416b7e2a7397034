// Package render prints results: as text and diffs for people, and as JSON,
// SARIF, JUnit or workflow commands for programs.
package render

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
)

// Terminal is what is known of where text goes. It is decided once; nothing here asks the terminal.
type Terminal struct {
	// Width is 0 for a pipe, where lines are not wrapped. They are never cut.
	Width              int
	Interactive, Color bool
}

// style is one of the few looks that text has. Its zero value is plain.
type style struct{ look *lipgloss.Style }

func (s style) paint(text string) string {
	if s.look == nil || text == "" {
		return text
	}
	return s.look.Render(text)
}

// page writes lines. All text passes through Clean before it is styled.
type page struct {
	out   io.Writer
	width int
	// The colours are the terminal's own 16, which its theme keeps readable on light and dark.
	plain, bold, faint, bad, caution, good, accent style
}

func newPage(out io.Writer, terminal Terminal) *page {
	p := &page{out: out, width: terminal.Width}
	if !terminal.Color {
		return p
	}
	renderer := lipgloss.NewRenderer(io.Discard)
	renderer.SetColorProfile(termenv.ANSI)
	renderer.SetHasDarkBackground(true)
	base := renderer.NewStyle()
	colored := func(color string) style { return style{new(base.Foreground(lipgloss.Color(color)))} }
	p.bold, p.faint = style{new(base.Bold(true))}, style{new(base.Faint(true))}
	p.bad, p.good, p.caution, p.accent = colored("1"), colored("2"), colored("5"), colored("6")
	return p
}

// span is a piece of a line.
type span struct {
	style style
	text  string
}

// line writes one line as it is, after an indent.
func (p *page) line(indent int, spans ...span) {
	var line strings.Builder
	line.WriteString(strings.Repeat(" ", indent))
	started := false
	for _, piece := range spans {
		text := Clean(piece.text)
		if !started {
			text = disarm(text)
		}
		started = started || strings.TrimSpace(text) != ""
		line.WriteString(piece.style.paint(text))
	}
	fmt.Fprintln(p.out, strings.TrimRight(line.String(), " "))
}

func (p *page) blank() { fmt.Fprintln(p.out) }

// paragraph writes text after a label, wrapped to the terminal with a hanging indent.
func (p *page) paragraph(indent int, label span, look style, text string) {
	hang := ansi.StringWidth(label.text)
	for i, part := range wrap(Clean(text), p.room(indent+hang)) {
		if i == 0 {
			p.line(indent, label, span{look, part})
		} else {
			p.line(indent+hang, span{look, part})
		}
	}
}

// room returns the columns that are left after an indent, or 0 for no limit.
func (p *page) room(indent int) int {
	if p.width == 0 {
		return 0
	}
	return max(p.width-indent, 20)
}

// wrap breaks at spaces only: a name that is broken at a hyphen cannot be copied.
func wrap(text string, width int) (lines []string) {
	if width == 0 {
		return []string{text}
	}
	line := ""
	for word := range strings.SplitSeq(text, " ") {
		switch {
		case line == "":
			line = word
		case ansi.StringWidth(line)+1+ansi.StringWidth(word) > width:
			lines, line = append(lines, line), word
		default:
			line += " " + word
		}
	}
	return append(lines, line)
}

func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(width-ansi.StringWidth(text), 0))
}

func acts(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029'
}

// Clean makes foreign text safe to print on one line. Control characters are written as
// escapes, and so is the "##[" that GitHub's runner obeys anywhere in a line. The user part of a URL is masked.
func Clean(text string) string {
	text = strings.ReplaceAll(redact.URLs(text), "##[", `##\x5b`)
	if !strings.ContainsFunc(text, acts) && utf8.ValidString(text) {
		return text
	}
	var clean strings.Builder
	for _, r := range text {
		if acts(r) {
			clean.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

// disarm keeps a line from being a workflow command, which may be indented.
func disarm(line string) string {
	if strings.HasPrefix(strings.TrimSpace(line), "::") {
		return strings.Replace(line, "::", `\x3a:`, 1)
	}
	return line
}
