package render

import (
	"fmt"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
)

// Walked is what a walk of directories did besides reading plain manifests.
type Walked struct {
	// Built are the directories of the kustomizations that were built.
	Built   []string  `json:"built,omitempty"`
	Skipped []Skipped `json:"skipped,omitempty"`
}

// Skipped is something that a walk did not check.
type Skipped struct {
	Path   string `json:"path"`
	Type   string `json:"type"`
	Reason string `json:"reason"`
}

// The types of what is skipped.
const (
	SkippedFile   = "file"
	SkippedFolder = "folder"
	SkippedChart  = "Helm chart"
)

// walkClauses says what was built and skipped, as it follows the count of what was checked.
func walkClauses(walked *Walked) (clauses string) {
	if walked != nil && len(walked.Built) > 0 {
		clauses = ", built " + phrase.Count(len(walked.Built), "kustomization")
	}
	if skipped := skippedCounts(walked); skipped != "" {
		clauses += ", skipped " + skipped
	}
	return clauses
}

func skippedCounts(walked *Walked) string {
	if walked == nil || len(walked.Skipped) == 0 {
		return ""
	}
	byType := map[string]int{}
	for _, skipped := range walked.Skipped {
		byType[skipped.Type]++
	}
	var counts []string
	for _, what := range []string{SkippedFile, SkippedFolder, SkippedChart} {
		if byType[what] > 0 {
			counts = append(counts, phrase.Count(byType[what], what))
		}
	}
	return phrase.And(counts)
}

// skippedLines has a line for each Helm chart, and with all for everything that was skipped.
func skippedLines(walked *Walked, all bool) (lines []string) {
	if walked == nil {
		return nil
	}
	for _, skipped := range walked.Skipped {
		if skipped.Type == SkippedChart {
			lines = append(lines, fmt.Sprintf("%s: skipped, it is a Helm chart; %s", skipped.Path, skipped.Reason))
		} else if all {
			lines = append(lines, fmt.Sprintf("%s: skipped, %s", skipped.Path, skipped.Reason))
		}
	}
	return lines
}

// SkippedNotes tells what a walk skipped, for the formats that have no place of their own for it.
func SkippedNotes(walked *Walked, all bool) []string {
	notes := skippedLines(walked, all)
	if walked != nil && len(notes) < len(walked.Skipped) {
		notes = append(notes, "The walk skipped "+skippedCounts(walked)+", which --all lists.")
	}
	return notes
}
