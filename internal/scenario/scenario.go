// Package scenario reads the on-call situations in examples/scenarios, for the tests and docs that are made of them.
package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Dir is where the scenarios are, from the repository's root.
const Dir = "examples/scenarios"

// Scenario is a snapshot whose first comment lines say what to ask and what the answer must carry.
type Scenario struct {
	// File is relative to the repository's root.
	File, Title    string
	Args           []string
	FirstLine, Fix []string
	// AlsoReads is a resource that the published role cannot name, or "".
	AlsoReads string
}

// All returns the scenarios of the repository at root.
func All(root string) (all []Scenario, err error) {
	files, err := filepath.Glob(filepath.Join(root, Dir, "*.yaml"))
	if err != nil || len(files) == 0 {
		return nil, fmt.Errorf("no scenarios in %s", filepath.Join(root, Dir))
	}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		header := func(name string) string {
			_, rest, _ := strings.Cut(string(content), "# "+name+": ")
			value, _, _ := strings.Cut(rest, "\n")
			return value
		}
		s := Scenario{
			File: Dir + "/" + filepath.Base(file), Title: header("Title"), Args: strings.Fields(header("Run")),
			FirstLine: strings.Split(header("First line has"), " | "), Fix: strings.Split(header("Fix has"), " | "), AlsoReads: header("Also reads"),
		}
		if s.Title == "" || len(s.Args) == 0 || s.FirstLine[0] == "" {
			return nil, fmt.Errorf("%s lacks its Title, Run or First line comment", s.File)
		}
		all = append(all, s)
	}
	return all, nil
}
