package explain_test

import (
	"fmt"
	"log"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gpupolicy/kubectl-gpupolicy/pkg/explain"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/manifest"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const trainJob = `apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: ml}
spec:
  template:
    metadata:
      labels: {app: train}
    spec:
      restartPolicy: Never
      containers:
      - name: trainer
        image: registry.example.com/trainer:2.4
`

// A team's own rule runs beside the built-in ones. It is written for Pods, and so
// holds for the pods of every workload, with the line in that workload's file.
func Example() {
	costCenter := rules.Rule{
		ID:    "team/cost-center",
		Stage: rules.Validate,
		Kinds: []schema.GroupKind{{Kind: "Pod"}},
		Doc:   "Every pod names who pays for it.",
		Run: func(pass *rules.Pass) []rules.Decision {
			if _, named := pass.Label("cost-center"); named {
				return nil
			}
			return []rules.Decision{{
				Outcome: rules.Deny,
				Field:   rules.LabelField("cost-center"),
				Summary: "The pod names no cost center.",
				Fix:     "Add the label cost-center.",
			}}
		},
	}

	objects, faults := manifest.Read("train.yaml", strings.NewReader(trainJob))
	if len(faults) > 0 {
		log.Fatal(faults[0])
	}
	engine, err := explain.New(explain.Options{Rules: []rules.Rule{costCenter}}, objects...)
	if err != nil {
		log.Fatal(err)
	}
	for workload := range engine.Results() {
		for result := range workload.All() {
			fmt.Println(result.Subject, "is", result.Verdict)
			for _, decision := range result.Decisions {
				if decision.Outcome.IsFinding() {
					fmt.Printf("%s:%d: %s: %s\n", result.Source.File, decision.Line, decision.Rule, decision.Summary)
				}
			}
		}
	}
	// Output:
	// Job ml/train is admitted
	// Pod ml/train is denied
	// train.yaml:7: team/cost-center: The pod names no cost center.
}
