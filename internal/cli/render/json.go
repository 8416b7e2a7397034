package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/redact"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// Report prints the report as JSON, one result at a time, or as YAML.
type Report struct {
	out io.Writer
	// yamlOut is set for YAML, which is made from the finished JSON.
	yamlOut io.Writer
	results int
}

// NewReport returns the printer for the format "json" or "yaml".
func NewReport(out io.Writer, format string) *Report {
	if format == "yaml" {
		return &Report{out: &bytes.Buffer{}, yamlOut: out}
	}
	return &Report{out: out}
}

const reportStart = "{\n  \"apiVersion\": \"gpupolicy/v1\",\n  \"kind\": \"Report\",\n  \"results\": ["

// Print implements Printer.
func (r *Report) Print(result *rules.Result) error { return r.print(result) }

func (r *Report) print(result any) error {
	encoded, err := encodeJSON(result, "    ")
	if err != nil {
		return err
	}
	separator := ","
	if r.results++; r.results == 1 {
		separator = reportStart
	}
	_, err = fmt.Fprint(r.out, separator, "\n    ", encoded)
	return err
}

// Close implements Printer.
func (r *Report) Close(ending Ending) error {
	if ending.Errors == nil {
		ending.Errors = []*manifest.Error{}
	}
	encoded, err := encodeJSON(ending, "")
	if err != nil {
		return err
	}
	if r.results == 0 {
		fmt.Fprint(r.out, reportStart)
	}
	if _, err = fmt.Fprint(r.out, "\n  ],", strings.TrimPrefix(encoded, "{"), "\n"); err != nil || r.yamlOut == nil {
		return err
	}
	return printYAML(r.yamlOut, r.out.(*bytes.Buffer).Bytes())
}

// Value prints any value in the format "json" or "yaml".
func Value(out io.Writer, format string, value any) error {
	encoded, err := encodeJSON(value, "")
	if err != nil {
		return err
	}
	if format == "yaml" {
		return printYAML(out, []byte(encoded))
	}
	_, err = fmt.Fprintln(out, encoded)
	return err
}

func printYAML(out io.Writer, encoded []byte) error {
	var plain strings.Builder
	if err := new(printers.YAMLPrinter).PrintObj(&runtime.Unknown{Raw: encoded, ContentType: runtime.ContentTypeJSON}, &plain); err != nil {
		return err
	}
	text, err := inertYAML(plain.String())
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	return err
}

// encodeJSON also escapes what JSON allows in a string, but a terminal or a workflow runner would act on,
// and masks the user part of URLs.
func encodeJSON(value any, prefix string) (string, error) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(prefix, "  ")
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	return escapeInQuotes(redact.URLs(strings.TrimSuffix(encoded.String(), "\n"))), nil
}

// escapeInQuotes takes JSON or YAML in which all that can act stands in double quotes.
func escapeInQuotes(text string) string {
	text = strings.ReplaceAll(text, "##[", `##\u005b`)
	unescaped := func(r rune) bool { return r >= 0x7f && acts(r) }
	if !strings.ContainsFunc(text, unescaped) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if unescaped(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
