package render

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// JUnit prints a test case for each input object, and a suite for each file.
type JUnit struct {
	out    io.Writer
	failOn rules.Outcome
	report junitReport
	suites map[string]*junitSuite
}

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []*junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name      string        `xml:"name,attr"`
	ClassName string        `xml:"classname,attr"`
	File      string        `xml:"file,attr"`
	Line      int           `xml:"line,attr,omitempty"`
	Failure   *junitProblem `xml:"failure"`
	Error     *junitProblem `xml:"error"`
	Output    string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Text    string `xml:",chardata"`
}

// NewJUnit returns a printer whose cases fail from the given outcome up.
func NewJUnit(out io.Writer, failOn rules.Outcome) *JUnit {
	return &JUnit{out: out, failOn: failOn, suites: map[string]*junitSuite{}, report: junitReport{junitCounts: junitCounts{Name: "gpupolicy"}}}
}

// Print implements Printer.
func (j *JUnit) Print(result *rules.Result) error {
	found := findingsOf(result)
	worstFirst(found)
	test := junitCase{Name: Clean(result.Subject.String()), File: result.Source.File, Line: result.Source.Line}
	if len(found) > 0 && found[0].Outcome.Severity() >= j.failOn.Severity() {
		test.Failure = problem(found...)
	} else if len(found) > 0 {
		test.Output = problem(found...).Text
	}
	j.add(test)
	return nil
}

func problem(found ...finding) *junitProblem {
	var lines []string
	for _, f := range found {
		lines = append(lines, disarm(fmt.Sprintf("%s: %s %s: %s", Clean(f.source.String()), f.Outcome, f.Rule, f.message())))
	}
	return &junitProblem{Message: Clean(found[0].Summary), Type: found[0].Rule, Text: strings.Join(lines, "\n")}
}

func (j *JUnit) add(test junitCase) {
	test.File = Clean(test.File)
	test.ClassName = cmp.Or(test.File, "cluster")
	suite := j.suites[test.ClassName]
	if suite == nil {
		suite = &junitSuite{junitCounts: junitCounts{Name: test.ClassName}}
		j.suites[test.ClassName], j.report.Suites = suite, append(j.report.Suites, suite)
	}
	suite.Cases = append(suite.Cases, test)
	for _, counts := range []*junitCounts{&suite.junitCounts, &j.report.junitCounts} {
		counts.Tests++
		if test.Failure != nil {
			counts.Failures++
		}
		if test.Error != nil {
			counts.Errors++
		}
	}
}

// Close implements Printer.
func (j *JUnit) Close(ending Ending) error {
	for _, f := range errorFindings(ending.Errors) {
		j.add(junitCase{Name: Clean(cmp.Or(f.source.String(), "cluster")), File: f.source.File, Line: f.Line, Error: problem(f)})
	}
	encoded, err := xml.MarshalIndent(j.report, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(j.out, "%s%s\n", xml.Header, encoded)
	return err
}
