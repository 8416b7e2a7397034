package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

const fixLineEnds = "save the file with LF or CRLF line ends"

var (
	locatedProblem = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	// The parser counts lines from 0 for these problems, and from 1 for the rest.
	grammarProblem = regexp.MustCompile(`^did not find expected (key|node content|'-'|',' or|<document start>)|^found undefined tag`)
	// These are fixed sentences. Any other problem may quote a value.
	fixedProblem  = regexp.MustCompile(`^(did not find|could not find|found |mapping (keys|values) are|block sequence entries|map merge|!!binary)`)
	tornProblem   = regexp.MustCompile(`unknown anchor|unexpected end of stream|expected ',' or|expected node content`)
	anchorProblem = regexp.MustCompile(`^(?:unknown )?anchor '(.*)' (referenced|value contains itself)`)
	oddSeparator  = regexp.MustCompile(`^[^:#]*:[\x{a0}\x{2000}-\x{200a}\x{202f}\x{3000}]`)
	// An action that starts a line, a key or a value; one inside quotes or plain text parses.
	templateAction = regexp.MustCompile(`^\s*(- +)*([^\s#"'][^#"']*:\s+|"[^"]*":\s*)?\{[{%]`)
)

func isTemplate(line []byte) bool { return templateAction.Match(line[:min(len(line), maxQuote)]) }

func (d *document) errorAt(line int, message, fix string) *Error {
	err := &Error{Source: Source{d.file, line}, Message: message, Fix: fix}
	if !d.mayHoldSecret() {
		err.Quote = shorten(d.sourceLine(line))
	}
	return err
}

func (d *document) templateError(line int) *Error {
	return d.errorAt(line, "this is a template that has not been rendered",
		"render it first, as in: helm template CHART | kubectl gpupolicy check -f -")
}

// problemOf returns what a YAML parser complains of, and where in the file.
func (d *document) problemOf(err error) (problem string, line int) {
	parts := locatedProblem.FindStringSubmatch(err.Error())
	if parts == nil {
		return "", d.firstLine()
	}
	line, _ = strconv.Atoi(parts[1])
	if grammarProblem.MatchString(parts[2]) {
		line++
	}
	return parts[2], min(max(d.fileLines()(line), d.firstLine()), d.lastLine())
}

// yamlError says in the user's terms why the parser gave up.
func (d *document) yamlError(err error) *Error {
	problem, line := d.problemOf(err)
	switch {
	case strings.Contains(problem, "max depth"):
		return d.tooDeep(line)
	case strings.Contains(problem, "excessive aliasing"):
		return d.errorAt(line, "aliases make up nearly all of this document, which is past kubectl's limit on alias expansion", fixAliases)
	case strings.Contains(problem, "control characters"):
		return d.controlError()
	case anchorProblem.MatchString(problem):
		return d.anchorError(anchorProblem.FindStringSubmatch(problem)[1])
	case strings.HasPrefix(problem, "invalid map key"):
		return d.keyError()
	case strings.HasPrefix(problem, "cannot decode"), strings.HasPrefix(problem, "!!binary"):
		return d.errorAt(d.lineOf(func(n *yaml.Node) bool {
			return n.Kind == yaml.ScalarNode && n.Style&yaml.TaggedStyle != 0 && n.Decode(new(any)) != nil
		}), "the value does not fit its !! tag", "remove the tag")
	case strings.HasPrefix(problem, "map merge"):
		return d.errorAt(d.lineOf(mergesNoMap), "<< needs a map, or a list of maps, to merge", "give it an alias of a map, as in <<: *defaults")
	case !fixedProblem.MatchString(problem):
		return d.errorAt(line, "invalid YAML", "")
	}
	return d.syntaxError(problem, line)
}

func (d *document) syntaxError(problem string, line int) *Error {
	if template := d.templateNear(line); template > 0 {
		return d.templateError(template)
	}
	message, fix := "invalid YAML: "+problem, "check the indentation and the quotes here and on the line before"
	switch {
	case strings.Contains(problem, "unexpected end of stream"), strings.Contains(problem, "unexpected document indicator"):
		line, message, fix = d.openingLine(line), "a quote opens here and is never closed", "add the closing quote"
	case strings.Contains(problem, "expected ':'"):
		line, message, fix = d.openingLine(line), "this line has no key", `write it as "key: value", with a space after the colon, or indent it if it continues a value`
	case strings.Contains(problem, "expected ',' or"):
		line, message, fix = d.openingLine(line), "the bracket that opens here is not closed, or a comma is missing inside it", "add the bracket or the comma"
	case strings.Contains(problem, "mapping values are not allowed"):
		message, fix = "a key stands where only a value can", `check the indentation and the colon on the line before, and quote a value that contains ": "`
	case strings.Contains(problem, "expected key"), strings.Contains(problem, "'-' indicator"):
		message = "this line does not fit the map or list above it"
	case strings.Contains(problem, "unknown escape"):
		message, fix = "a backslash in double quotes starts an escape that YAML does not know", `use single quotes, or write \\ for a backslash and / for \/`
	case strings.Contains(problem, "cannot start any token"):
		message, fix = "a value starts with a character that YAML reserves", "put the value in quotes"
	}
	if cause, remedy := visibleCause(d.sourceLine(line)); cause != "" {
		return d.errorAt(line, cause, remedy)
	}
	// A key that lacks its space reads as text, so the parser may stumble only on the next line.
	for near := line; near >= max(line-1, d.line); near-- {
		if oddSeparator.Match(d.sourceLine(near)) {
			return d.errorAt(near, "the colon is followed by a no-break or wide space, which YAML takes for text", "type an ordinary space there")
		}
	}
	return d.errorAt(line, message, fix)
}

// visibleCause recognises the common mistakes that the parser does not name.
func visibleCause(line []byte) (message, fix string) {
	indentation := line[:len(line)-len(bytes.TrimLeft(line, " \t-"))]
	switch {
	case bytes.ContainsRune(indentation, '\t'):
		return "the line is indented with a tab, which YAML does not allow", "indent with spaces"
	case bytes.HasPrefix(line, []byte(byteOrderMark)):
		return "a byte-order mark stands in the middle of the file, as when files are concatenated", "save the files as UTF-8 without the mark, or pass each with -f"
	case bytes.HasPrefix(line, []byte("%YAML")), bytes.HasPrefix(line, []byte("%TAG")):
		return "kubectl does not accept YAML directives", "remove this line"
	case bytes.HasPrefix(line, []byte("<<<<<<<")), bytes.HasPrefix(line, []byte("=======")), bytes.HasPrefix(line, []byte(">>>>>>>")):
		return "the file has an unresolved merge conflict", "resolve it and remove its markers"
	case bytes.HasPrefix(line[len(indentation):], []byte("```")):
		return "the file has a Markdown code fence", "remove the lines that start with ```"
	case bytes.HasPrefix(line[len(indentation):], []byte("\u00a0")):
		return "the line is indented with no-break spaces", "indent with ordinary spaces"
	}
	return "", ""
}

// templateNear returns the line of a template action at or just before the fault, or 0.
func (d *document) templateNear(fault int) int {
	for line := max(fault-1, d.line); line <= fault; line++ {
		if isTemplate(d.sourceLine(line)) {
			return line
		}
	}
	return 0
}

// openingLine asks yaml/v3, which reports where an unfinished construct starts and not where it ends.
func (d *document) openingLine(fallback int) int {
	// It takes its first line for "no line", so the text is moved down by one.
	lowered := &document{text: append([]byte("\n"), d.text...), line: d.line - 1}
	err := yaml.NewDecoder(terminated(lowered.text)).Decode(new(yaml.Node))
	if err == nil {
		return fallback
	}
	_, line := lowered.problemOf(err)
	return line
}

func (d *document) controlError() *Error {
	offset := max(0, bytes.IndexFunc(d.text, func(r rune) bool {
		return (unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\u0085", r)) || r == 0xFFFE || r == 0xFFFF
	}))
	if d.text[offset] == '\x1b' {
		return d.errorAt(d.lineAt(offset), "the file has terminal colour codes, which are control characters", "produce it again with colour turned off")
	}
	return d.errorAt(d.lineAt(offset), "the line has a control character, which YAML does not allow", "remove it, and save the file as UTF-8")
}

func (d *document) anchorError(name string) *Error {
	alias := "an alias"
	if !d.mayHoldSecret() {
		alias = "the alias *" + shorten([]byte(name))
	}
	return d.errorAt(d.lineAt(max(0, bytes.Index(d.text, []byte("*"+name)))),
		fmt.Sprintf("%s has no complete anchor before it in the same document", alias),
		"define the anchor earlier in this document, or quote a value that starts with *")
}

// keyError reports a key that JSON cannot have. To YAML, {{ x }} is a map whose key is a map.
func (d *document) keyError() *Error {
	line := d.lineOf(func(node *yaml.Node) bool {
		for key := range entries(node) {
			if key = resolved(key); key.Kind != yaml.ScalarNode {
				return node.Style&yaml.FlowStyle != 0 || key.Line == node.Line
			}
		}
		return false
	})
	if bytes.Contains(d.sourceLine(line), []byte("{{")) {
		return d.templateError(line)
	}
	return d.errorAt(line, "a key is a map or a list, but keys must be strings", "put the key in quotes")
}

// trailingLine returns the line where the text that kubectl does not read starts.
func (d *document) trailingLine() int {
	decoder := yaml.NewDecoder(terminated(d.text))
	var next yaml.Node
	for range 2 {
		if err := decoder.Decode(&next); err != nil {
			_, line := d.problemOf(err)
			return line
		}
	}
	return d.fileLines()(next.Line)
}

func (d *document) trailingWarning() Warning {
	warning := Warning{
		Line:    d.trailingLine(),
		Message: "kubectl ignores everything from here to the next --- line, because the document has already ended",
		Fix:     "put a --- line before it, or indent it like the lines above if it belongs to them",
	}
	if content, _ := d.content(); bytes.HasPrefix(content, []byte("{")) {
		warning.Message = "kubectl reads only the first of these JSON objects, because a comment or --- before them makes the file YAML"
		warning.Fix = "put --- between the objects, or start the file with the first of them"
	}
	if bytes.Contains(d.text, []byte("\r---")) {
		warning.Message, warning.Fix = "kubectl ignores everything from here on, because lines end in CR alone", fixLineEnds
	}
	return warning
}
