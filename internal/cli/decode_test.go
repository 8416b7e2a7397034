package cli_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"sigs.k8s.io/yaml"
)

// decode FORMAT parses standard output, and replaces it with a line "path=value" for each value, in Go's syntax.
func decode(ts *testscript.TestScript, args []string) {
	text := []byte(ts.ReadFile("stdout"))
	var value any
	switch args[0] {
	case "json":
		ts.Check(json.Unmarshal(text, &value))
	case "yaml":
		ts.Check(yaml.UnmarshalStrict(text, &value))
	case "xml":
		var root element
		ts.Check(xml.Unmarshal(text, &root))
		value = map[string]any{root.XMLName.Local: root.value()}
	case "github":
		value = workflowCommands(ts, string(text))
	default:
		ts.Fatalf("unknown format %q", args[0])
	}
	flatten(ts.Stdout(), "", value)
}

func flatten(out io.Writer, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			flatten(out, strings.TrimPrefix(path+"."+key, "."), value[key])
		}
	case []any:
		fmt.Fprintf(out, "%s#=%d\n", path, len(value))
		for i, item := range value {
			flatten(out, strings.TrimPrefix(fmt.Sprintf("%s.%d", path, i), "."), item)
		}
	default:
		fmt.Fprintf(out, "%s=%#v\n", path, value)
	}
}

type element struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Children   []element  `xml:",any"`
	Text       string     `xml:",chardata"`
}

func (e element) value() map[string]any {
	fields := map[string]any{"text": strings.TrimSpace(e.Text)}
	for _, attribute := range e.Attributes {
		fields[attribute.Name.Local] = attribute.Value
	}
	for _, child := range e.Children {
		siblings, _ := fields[child.XMLName.Local].([]any)
		fields[child.XMLName.Local] = append(siblings, child.value())
	}
	return fields
}

var workflowCommand = regexp.MustCompile(`^\s*::(\S+?)(?: (.*?))?::(.*)`)

// workflowCommands reads a log as GitHub's runner does.
func workflowCommands(ts *testscript.TestScript, log string) (commands []any) {
	unescape := func(text string) string {
		plain, err := url.PathUnescape(text)
		ts.Check(err)
		return plain
	}
	for line := range strings.FieldsFuncSeq(log, func(r rune) bool { return r == '\n' || r == '\r' }) {
		parts := workflowCommand.FindStringSubmatch(line)
		if parts == nil {
			continue
		}
		command := map[string]any{"command": parts[1], "message": unescape(parts[3])}
		for property := range strings.SplitSeq(parts[2], ",") {
			key, value, _ := strings.Cut(property, "=")
			command[key] = unescape(value)
		}
		commands = append(commands, command)
	}
	return commands
}
