package render

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// List prints a v1 List in the format "json" or "yaml", one item at a time.
// It ends with what makes it one, so that a file which was cut short cannot pass for a smaller cluster.
func List(out io.Writer, format string, metadata map[string]any, items []json.RawMessage) error {
	if format == "yaml" {
		return listAsYAML(out, metadata, items)
	}
	encoded, err := encodeJSON(metadata, "  ")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"List\",\n  \"metadata\": %s,\n  \"items\": [", encoded)
	separator := ""
	for _, item := range items {
		encoded, err := encodeJSON(item, "    ")
		if err != nil {
			return err
		}
		if _, err := fmt.Fprint(out, separator, "\n    ", encoded); err != nil {
			return err
		}
		separator = ","
	}
	_, err = fmt.Fprint(out, "\n  ]\n}\n")
	return err
}

func listAsYAML(out io.Writer, metadata map[string]any, items []json.RawMessage) error {
	start := "apiVersion: v1\nitems:\n"
	if len(items) == 0 {
		start = strings.TrimSuffix(start, "\n") + " []\n"
	}
	fmt.Fprint(out, start)
	for i := range items {
		if err := Value(out, "yaml", items[i:i+1]); err != nil {
			return err
		}
	}
	return Value(out, "yaml", map[string]any{"kind": "List", "metadata": metadata})
}
