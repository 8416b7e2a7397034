//go:build unix

package main

import (
	_ "embed"
	"io"
	"math/rand/v2"
	"strings"
	"text/template"
)

// One manifest in faultyEvery is a ResourceFlavor that Kueue refuses. All others are sound.
const faultyEvery = 100

// contextObjects is the number of objects that a corpus has besides its manifests: a Dataset and its runtime.
const contextObjects = 2

//go:embed corpus.tmpl
var corpusText string

// variant is what sets one manifest apart from the others of its kind.
type variant struct {
	Index, Build, GPUs, Replicas int
	Cached, Faulty               bool
}

// writeCorpus writes a team's manifests as one YAML stream. Of ten, five are Deployments, three Pods,
// one is a ResourceFlavor and one a ConfigMap. A third of the pods mount a Fluid dataset.
func writeCorpus(out io.Writer, manifests int) error {
	templates := template.New("corpus")
	template.Must(templates.Funcs(template.FuncMap{
		"times": func(a, b int) int { return a * b },
		"nest": func(name string, columns int, v variant) (string, error) {
			var text strings.Builder
			err := templates.ExecuteTemplate(&text, name, v)
			return strings.ReplaceAll(text.String(), "\n", "\n"+strings.Repeat(" ", columns)), err
		},
	}).Parse(corpusText))
	mix := []string{"pod", "deployment", "flavor", "deployment", "pod", "deployment", "configmap", "deployment", "pod", "deployment"}
	random := rand.New(rand.NewPCG(1, 1))
	err := templates.ExecuteTemplate(out, "dataset", nil)
	for i := 0; i < manifests && err == nil; i++ {
		err = templates.ExecuteTemplate(out, mix[i%len(mix)], variant{
			Index: i, Build: random.IntN(5000), GPUs: 1 << random.IntN(4), Replicas: 1 + random.IntN(6),
			Cached: i%3 == 0, Faulty: i%faultyEvery == 42,
		})
	}
	return err
}
