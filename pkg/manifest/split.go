package manifest

import (
	"bytes"
	"regexp"
	"sync"
	"weak"

	"go.yaml.in/yaml/v3"
)

const byteOrderMark = "\ufeff"

// A document is a part of a file that parses on its own: a YAML document, a JSON value,
// or one item cut out of a List.
type document struct {
	file       string
	text       []byte
	line       int       // Of the first byte of text.
	outline    *outline  // Set for JSON.
	list       *listType // Set for an item that was cut out of its List.
	refusal    *Error    // Set in place of text where the file could not be split.
	remnant    bool      // Follows a bad separator, which explains any fault in it.
	nearSecret bool      // The file mentions a Secret, of which this may be a stray part.
	secret     bool      // Holds a Secret.
	shielded   bool      // Its placeholders are spelled so that they parse.
	unreadFrom int       // The line from which kubectl ignores the text, or 0.

	mutex  sync.Mutex
	parsed weak.Pointer[yaml.Node]
	pinned *yaml.Node
}

// A splitter cuts a file where apimachinery's YAMLOrJSONDecoder does, and counts its lines.
type splitter struct {
	file       string
	rest       []byte
	line       int
	nearSecret bool
	documents  []*document
}

func split(file string, text []byte) []*document {
	// A file that was converted to CRLF twice has single line ends for kubectl, which strips one CR.
	if doubled := []byte("\r\r\n"); bytes.Contains(text, doubled) {
		text = bytes.ReplaceAll(text, doubled, doubled[1:])
	}
	s := splitter{file: file, rest: text, line: 1, nearSecret: bytes.Contains(text, []byte("Secret"))}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		s.splitJSON()
	}
	s.splitYAML()
	return s.documents
}

func (s *splitter) peek(size int) *document {
	return &document{file: s.file, text: s.rest[:size:size], line: s.line, nearSecret: s.nearSecret}
}

func (s *splitter) skip(size int) {
	if size < len(s.rest) {
		s.line += countLines(s.rest[:size])
	}
	s.rest = s.rest[size:]
}

func (s *splitter) refuse(err *Error) { s.documents = append(s.documents, &document{refusal: err}) }

var startsLikeJSON = regexp.MustCompile(`^\{\s*"`)

// splitJSON takes JSON values for as long as kubectl would, and leaves the rest to YAML.
func (s *splitter) splitJSON() {
	for count := 0; ; count++ {
		start := bytes.TrimLeft(s.rest, " \t\r\n")
		if len(start) == 0 {
			s.rest = nil
			return
		}
		found, err := outlineJSON(start)
		if err != nil && count < 2 && (!startsLikeJSON.Match(start) || isYAML(start[:lineStarting(start, "---")])) {
			return
		}
		s.skip(len(s.rest) - len(start))
		if err == nil {
			d := s.peek(found.end)
			d.outline = found
			s.documents = append(s.documents, d)
			s.skip(found.end)
			continue
		}
		if bytes.HasPrefix(start, []byte("---")) {
			s.refuse(&Error{
				Source:  Source{s.file, s.line},
				Message: "--- follows several JSON objects that have none between them",
				Fix:     "put --- between all of the objects, or between none",
			})
			return
		}
		s.skipBrokenJSON(err)
		if bytes.HasPrefix(s.rest, []byte("---")) {
			return
		}
	}
}

// skipBrokenJSON reports err and goes on to what looks like the next document.
func (s *splitter) skipBrokenJSON(err error) {
	offset := jsonErrorOffset(err, s.rest)
	from := max(offset-1, 1)
	end := from + bytes.Index(s.rest[from:], []byte("\n{")) + 1
	if end == from {
		end = len(s.rest)
	}
	end = lineStarting(s.rest[:end], "---")
	s.refuse(s.peek(end).jsonError(err, min(offset, end)))
	s.skip(end)
}

func (s *splitter) splitYAML() {
	for remnant := false; len(s.rest) > 0; {
		d := s.peek(lineStarting(s.rest, "---"))
		s.skip(len(d.text))
		d.text, d.remnant = bytes.TrimPrefix(d.text, []byte(byteOrderMark)), remnant
		if len(d.text) > 0 {
			s.documents = append(s.documents, d)
		}
		separator, _, _ := bytes.Cut(s.rest, []byte("\n"))
		after := bytes.TrimSpace(bytes.TrimPrefix(separator, []byte("---")))
		if remnant = len(after) > 0 && after[0] != '#'; remnant {
			s.refuse(s.badSeparator(separator))
		}
		s.skip(min(len(separator)+1, len(s.rest)))
	}
}

func (s *splitter) badSeparator(line []byte) *Error {
	err := s.peek(len(line)).errorAt(s.line, "only a comment may follow the document separator ---",
		"write --- on a line of its own; if this line is part of a value, indent it")
	if bytes.ContainsRune(bytes.TrimSpace(line), '\r') {
		err.Message, err.Fix = "lines end in CR alone, so kubectl does not find the end of the --- line", fixLineEnds
	}
	return err
}

// lineStarting returns the offset of the first line with the prefix, or the length of text.
func lineStarting(text []byte, prefix string) int {
	if bytes.HasPrefix(text, []byte(prefix)) {
		return 0
	}
	if i := bytes.Index(text, []byte("\n"+prefix)); i >= 0 {
		return i + 1
	}
	return len(text)
}

// countLines counts line ends as an editor does: LF, CRLF and CR.
func countLines(text []byte) int {
	count := bytes.Count(text, []byte("\n"))
	if returns := bytes.Count(text, []byte("\r")); returns > 0 {
		count += returns - bytes.Count(text, []byte("\r\n"))
	}
	return count
}

// cutLine returns the first line of text, without its end, and the lines after it.
func cutLine(text []byte) (line, rest []byte) {
	end := bytes.IndexAny(text, "\r\n")
	if end < 0 {
		return text, nil
	}
	return text[:end], bytes.TrimPrefix(bytes.TrimPrefix(text[end:], []byte("\r")), []byte("\n"))
}

func isBlankOrComment(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#'
}

// content returns the text from its first line that is neither blank nor a comment.
func (d *document) content() (text []byte, line int) {
	for text, line = d.text, d.line; len(text) > 0; line++ {
		first, rest := cutLine(text)
		if !isBlankOrComment(first) {
			break
		}
		text = rest
	}
	return text, line
}

func (d *document) firstLine() int {
	_, line := d.content()
	return line
}

func (d *document) lineAt(offset int) int { return d.line + countLines(d.text[:offset]) }

// lastLine returns the last line that is not blank.
func (d *document) lastLine() int { return d.lineAt(len(bytes.TrimRight(d.text, " \t\r\n"))) }

// part returns a document for a stretch of d that starts on the given line.
func (d *document) part(start, end, line int) *document {
	return &document{file: d.file, text: d.text[start:end:end], line: line, nearSecret: d.nearSecret}
}
