package render

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// GitHub refuses an upload past these limits. The bound on a message keeps a full run under its 10 MB.
const (
	mostSARIFResults   = 25000
	longestDescription = 1000
)

// SARIF prints findings as a SARIF 2.1.0 log.
type SARIF struct {
	out     io.Writer
	version string
	docs    map[string]string
	found   []finding
	shared
}

// NewSARIF returns the printer for code scanning, which describes the rules that it reports.
func NewSARIF(out io.Writer, version string, all []rules.Rule) *SARIF {
	docs := map[string]string{unreadableRule: "A file or document cannot be read as Kubernetes objects."}
	for _, rule := range all {
		docs[rule.ID] = rule.Doc
	}
	return &SARIF{out: out, version: version, docs: docs}
}

// Print implements Printer.
func (s *SARIF) Print(result *rules.Result) error {
	s.found = append(s.found, s.fresh(result)...)
	return nil
}

type object = map[string]any

func sarifText(text string) object {
	if runes := []rune(text); len(runes) > longestDescription {
		text = string(runes[:longestDescription-1]) + "…"
	}
	return object{"text": text}
}

// Close implements Printer.
func (s *SARIF) Close(ending Ending) error {
	found := append(errorFindings(slices.DeleteFunc(slices.Clone(ending.Errors), isOfCluster)), s.found...)
	// GitHub takes no result from an unsuccessful run. That is right if the cluster failed, and wrong if one file is broken.
	successful, notifications := true, []object{}
	for _, fault := range ending.Errors {
		if isOfCluster(fault) {
			successful, notifications = false, append(notifications, object{"level": "error", "message": sarifText(Clean(fault.Message))})
		}
	}
	if len(found) > mostSARIFResults {
		worstFirst(found)
		ending.Notes = append(ending.Notes, fmt.Sprintf("Only the %d most severe of %d findings are listed, which is GitHub's limit.", mostSARIFResults, len(found)))
		found = found[:mostSARIFResults]
	}
	for _, note := range ending.Notes {
		notifications = append(notifications, object{"level": "note", "message": sarifText(Clean(note))})
	}
	described, results, index, repeats := []object{}, []object{}, map[string]int{}, map[[sha256.Size]byte]int{}
	for _, f := range found {
		if _, known := index[f.Rule]; !known {
			doc := cmp.Or(s.docs[f.Rule], f.Rule)
			index[f.Rule] = len(described)
			described = append(described, object{
				"id": f.Rule, "shortDescription": sarifText(FirstSentence(doc)), "fullDescription": sarifText(doc), "help": object{"text": doc},
			})
		}
		// The fingerprint leaves the line out, so that an alert survives edits above it.
		// It is not named primaryLocationLineHash: GitHub's upload action computes that one, and warns of any other value.
		identity := sha256.Sum256([]byte(strings.Join([]string{f.Rule, f.about, f.Field}, "\x00")))
		repeats[identity]++
		results = append(results, object{
			"ruleId": f.Rule, "ruleIndex": index[f.Rule], "level": level(f.Outcome, "note"),
			// In SARIF, square brackets make links and curly ones placeholders.
			"message": sarifText(strings.NewReplacer("](", `\](`, "{", "{{", "}", "}}").Replace(f.message())),
			"locations": []object{{"physicalLocation": object{
				"artifactLocation": object{"uri": fileURI(f.source.File)}, "region": object{"startLine": max(f.Line, 1)},
			}}},
			"partialFingerprints": object{"finding/v1": fmt.Sprintf("%x:%d", identity[:8], repeats[identity])},
		})
	}
	return Value(s.out, "json", object{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0",
		"runs": []object{{
			"tool":        object{"driver": object{"name": "kubectl-gpupolicy", "version": s.version, "rules": described}},
			"invocations": []object{{"executionSuccessful": successful, "toolExecutionNotifications": notifications}},
			"results":     results,
		}},
	})
}

// RepositoryPath makes a file's name relative to the working directory, where CI has its checkout.
func RepositoryPath(file string) string {
	if here, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(here, file); err == nil && filepath.IsLocal(relative) {
			file = relative
		}
	}
	return filepath.ToSlash(filepath.Clean(file))
}

func fileURI(file string) string {
	uri := url.URL{Path: RepositoryPath(file)}
	if filepath.IsAbs(filepath.FromSlash(uri.Path)) {
		uri.Scheme = "file"
	}
	return uri.String()
}
