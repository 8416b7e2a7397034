package kuberay

import (
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/fieldpath"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules/internal/operator"
)

const (
	podSpecField  = "spec.template.spec"
	injectionName = "ENABLE_INIT_CONTAINER_INJECTION"
	// settingsField stands for all that keepSettings keeps.
	settingsField = podSpecField + ".containers[*].args[kuberay-settings]"
)

var settingsReads = []rules.Read{
	{Kind: kinds.Deployment, Everywhere: true, Extract: keepSettings, Extracted: []string{settingsField}},
	{Extract: keepConfiguration, Follow: func(view *cluster.View) (queries []cluster.Query) {
		for _, program := range operatorsIn(view) {
			for _, ref := range configMapsOf(program) {
				queries = append(queries, cluster.Query{Kind: ref.Kind, Namespace: ref.Namespace, Fields: cluster.ByName(ref.Name)})
			}
		}
		return queries
	}},
}

// configuration is what the operator takes from its arguments, or else from its file.
type configuration struct {
	Watch     string `json:"watchNamespace,omitempty"`
	Scheduler string `json:"batchScheduler,omitempty"`
	Volcano   bool   `json:"enableBatchScheduler,omitempty"`
}

// settings are those of one operator. The zero value is the stock one.
type settings struct {
	configuration
	deployment            cluster.Ref
	cronJobs, withoutWait bool
	// unread says that its configuration is not in view.
	unread bool
}

func (s settings) watches(namespace string) bool {
	return s.Watch == "" || slices.Contains(strings.Split(s.Watch, ","), namespace)
}

func isOperator(program operator.Container) bool {
	return strings.HasSuffix(program.Repository, operatorRepo)
}

func operatorsIn(view *cluster.View) []operator.Container {
	all, _ := operator.FindAll(view, isOperator)
	return all
}

var cronGateOn = regexp.MustCompile(`\bRayCronJob=(?i:true|t|1)\b`)

// flagsOf returns the flags that are modelled. Others may hold credentials.
func flagsOf(container map[string]any) map[string]string {
	words := slices.Concat(fieldpath.List(container, "command"), fieldpath.List(container, "args"))
	flags := map[string]string{}
	for i, word := range words {
		text := fieldpath.String(word, "")
		name, value, joined := strings.Cut(strings.TrimLeft(text, "-"), "=")
		switch {
		case cronGateOn.MatchString(text):
			flags["feature-gates"] = "RayCronJob=true"
		case !strings.HasPrefix(text, "-"):
		case name == "enable-batch-scheduler":
			on, _ := strconv.ParseBool(value)
			flags[name] = strconv.FormatBool(on || !joined)
		case name == "watch-namespace", name == "batch-scheduler", name == "config":
			if !joined && i+1 < len(words) {
				value = fieldpath.String(words[i+1], "")
			}
			flags[name] = value
		}
	}
	return flags
}

func skipsInitContainer(container map[string]any) bool {
	return strings.EqualFold(fieldpath.String(container, fieldpath.Key("env", injectionName)+".value"), "false")
}

func keepSettings(deployment map[string]any) map[string]any {
	kept := map[string]any{}
	for i, program := range operator.ContainersOf(&unstructured.Unstructured{Object: deployment}) {
		if !isOperator(program) {
			continue
		}
		container, flags := fieldpath.Index(podSpecField+".containers", i), flagsOf(program.Fields)
		var args []any
		for _, name := range slices.Sorted(maps.Keys(flags)) {
			args = append(args, "--"+name+"="+flags[name])
		}
		if args != nil {
			kept[container+".args"] = args
		}
		if skipsInitContainer(program.Fields) {
			kept[container+".env[name="+injectionName+"].name"] = injectionName
			kept[container+".env[name="+injectionName+"].value"] = "false"
		}
		for j, volume := range fieldpath.List(deployment, podSpecField+".volumes") {
			kept[fieldpath.Index(podSpecField+".volumes", j)+".configMap.name"] = fieldpath.Get(volume, "configMap.name")
		}
	}
	return kept
}

// configMapsOf returns where the operator's file may be, if it has one.
func configMapsOf(program operator.Container) (refs []cluster.Ref) {
	if flagsOf(program.Fields)["config"] == "" {
		return nil
	}
	for _, volume := range fieldpath.List(program.Deployment.Object, podSpecField+".volumes") {
		if name := fieldpath.String(volume, "configMap.name"); name != "" {
			refs = append(refs, cluster.Ref{Kind: kinds.ConfigMap, Namespace: program.Deployment.GetNamespace(), Name: name})
		}
	}
	return refs
}

func parseConfiguration(text string) (config configuration, ok bool) {
	err := yaml.Unmarshal([]byte(text), &config)
	return config, text != "" && err == nil
}

func keepConfiguration(configMap map[string]any) map[string]any {
	kept := map[string]any{}
	for key, text := range fieldpath.Strings(configMap, "data") {
		if config, ok := parseConfiguration(text); ok {
			// Strings and a boolean always encode.
			encoded, _ := json.Marshal(config)
			kept[fieldpath.Key("data", key)] = string(encoded)
		}
	}
	return kept
}

func readSettings(view *cluster.View, program operator.Container) settings {
	flags := flagsOf(program.Fields)
	s := settings{deployment: cluster.RefOf(program.Deployment), cronJobs: flags["feature-gates"] != "", withoutWait: skipsInitContainer(program.Fields)}
	if !view.Holds(s.deployment, settingsField) {
		return s
	}
	if flags["config"] == "" {
		s.configuration = configuration{Watch: flags["watch-namespace"], Scheduler: flags["batch-scheduler"], Volcano: flags["enable-batch-scheduler"] == "true"}
		// The kubelet fills in a variable.
		s.unread = strings.Contains(s.Watch+s.Scheduler, "$(")
	} else {
		s.configuration, s.unread = fromFile(view, program, path.Base(flags["config"]))
	}
	if s.unread {
		s.configuration = configuration{}
	}
	return s
}

func fromFile(view *cluster.View, program operator.Container, file string) (config configuration, unread bool) {
	for _, ref := range configMapsOf(program) {
		configMap, presence := view.Get(ref)
		if presence != cluster.Found {
			continue
		}
		if config, ok := parseConfiguration(fieldpath.String(configMap.Object, fieldpath.Key("data", file))); ok {
			return config, false
		}
	}
	return config, true
}

type settingsKey struct{}

// allSettings returns those of each operator in view.
func allSettings(pass *rules.Pass) []settings {
	return rules.Memo(pass, settingsKey{}, func() (all []settings) {
		for _, program := range operatorsIn(pass.Cluster) {
			all = append(all, readSettings(pass.Cluster, program))
		}
		return all
	})
}

// settingsFor returns those of the operator that sees the object. Watched is false if there are operators, and none does.
func settingsFor(pass *rules.Pass) (s settings, watched bool) {
	all := allSettings(pass)
	i := slices.IndexFunc(all, func(s settings) bool { return s.watches(pass.Object.GetNamespace()) })
	if i < 0 {
		return settings{}, len(all) == 0
	}
	return all[i], true
}
