package kueue

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/kinds"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/cluster"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

const requestsField = "spec.spec.devices.requests"

var deviceFields = []string{"spec.driver", "spec.devices[*].attributes", "spec.devices[*].capacity"}

var deviceReads = []rules.Read{
	{Kind: kinds.DeviceClaimTemplate, Fields: []string{requestsField}},
	{Kind: kinds.DeviceClass, Fields: []string{"spec.extendedResourceName", "spec.selectors"}},
	{Kind: kinds.DeviceSlice, Fields: deviceFields},
}

func (c *configuration) mappingOf(class string) *deviceMapping {
	for i, mapping := range c.Resources.DeviceMappings {
		if slices.Contains(mapping.Classes, class) {
			return &c.Resources.DeviceMappings[i]
		}
	}
	return nil
}

// chargeDevices adds a pod's devices to what it is charged, or says why Kueue cannot.
func chargeDevices(pass *rules.Pass, pod *corev1.Pod, each map[string]int64) *answer {
	mapped := len(configOf(pass).Resources.DeviceMappings) > 0
	if (!mapped && len(pod.Spec.ResourceClaims) == 0) || !devicesFeature.on(pass) {
		return nil
	}
	if mapped {
		chargeExtendedResources(pass, each)
	}
	var faults []*answer
	for _, claim := range pod.Spec.ResourceClaims {
		switch {
		case claim.ResourceClaimName != nil:
			faults = append(faults, never(rules.Queued, "its pods name ResourceClaim "+*claim.ResourceClaimName+", and Kueue counts only claims from templates",
				"Claim the devices through a ResourceClaimTemplate, with resourceClaimTemplateName."))
		case claim.ResourceClaimTemplateName != nil:
			ref := cluster.Ref{Kind: kinds.DeviceClaimTemplate, Namespace: pod.Namespace, Name: *claim.ResourceClaimTemplateName}
			faults = append(faults, chargeTemplate(pass, ref, each))
		}
	}
	return foremost(faults...)
}

// chargeExtendedResources moves a request that a mapped DeviceClass serves to the name of its mapping.
func chargeExtendedResources(pass *rules.Pass, each map[string]int64) {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(each)), func(name string) bool { return strings.Contains(name, "/") }) {
		return
	}
	for _, class := range cluster.AllAs[resourcev1.DeviceClass](pass.Cluster, cluster.Query{Kind: kinds.DeviceClass}) {
		mapping := configOf(pass).mappingOf(class.Name)
		if mapping == nil || class.Spec.ExtendedResourceName == nil {
			continue
		}
		if amount, requested := each[*class.Spec.ExtendedResourceName]; requested {
			delete(each, *class.Spec.ExtendedResourceName)
			each[mapping.Name] = quota.Sum(each[mapping.Name], amount)
		}
	}
}

func chargeTemplate(pass *rules.Pass, ref cluster.Ref, each map[string]int64) *answer {
	config := configOf(pass)
	template, presence := cluster.GetAs[claimTemplate](pass.Cluster, ref)
	switch {
	case config.presence == cluster.Unknown:
		return unseen(pass, config.ref).given("Kueue admits device claims only of the classes that its configuration maps")
	case presence != cluster.Found && len(config.Resources.DeviceMappings) == 0:
		return unmapped("the DeviceClass of " + ref.String())
	case presence == cluster.Absent && pass.Cluster.HasInputsOf("resource.nvidia.com"):
		return undecided(ref.String()+" does not exist yet, so its devices cannot be counted", "Apply the ComputeDomain that makes it first.")
	case presence == cluster.Absent:
		return never(rules.MissingObject, fmt.Sprintf("Kueue cannot count its devices, because %s %s", ref, pass.Cluster.Missing(ref)), "Create that template, or name one that exists.")
	case presence == cluster.Unknown:
		return unseen(pass, ref)
	}
	for i := range template.Spec.Spec.Devices.Requests {
		request := &template.Spec.Spec.Devices.Requests[i]
		exact := cmp.Or(request.Exactly, &request.ExactDeviceRequest)
		mapping := config.mappingOf(exact.DeviceClassName)
		switch feature := request.unsupported(exact); {
		case feature != "":
			return never(rules.Queued, fmt.Sprintf("%s uses %s, for which Kueue cannot count quota", ref, feature), "Ask for an exact count of devices of one class.")
		case mapping == nil:
			return unmapped("DeviceClass " + exact.DeviceClassName)
		case !holds(pass.Cluster, ref, requestsField):
			return notKept("how many devices " + ref.String() + " asks for")
		case len(mapping.Sources) > 0:
			return undecided("the device mapping "+mapping.Name+" has sources, which are not modelled", askKueue)
		}
		count := max(exact.Count, 1)
		each[mapping.Name] = quota.Sum(each[mapping.Name], min(count, quota.Limitless))
		if fault := checkSelectors(pass, ref, exact, count); fault != nil {
			return fault
		}
	}
	return nil
}

func unmapped(class string) *answer {
	return never(rules.Queued, "it claims devices of "+class+", which Kueue's configuration does not map to any quota",
		"Ask an administrator to list the class in resources.deviceClassMappings and to cover that name in the queue, or submit the job outside any queue.")
}

type claimTemplate struct {
	Spec struct {
		Spec struct {
			Devices struct {
				Requests []deviceRequest `json:"requests"`
			} `json:"devices"`
		} `json:"spec"`
	} `json:"spec"`
}

// deviceRequest has the fields of exactly inline as well, as v1beta1 does.
type deviceRequest struct {
	resourcev1.ExactDeviceRequest `json:",inline"`

	Exactly        *resourcev1.ExactDeviceRequest `json:"exactly"`
	FirstAvailable []any                          `json:"firstAvailable"`
}

func (r deviceRequest) unsupported(exact *resourcev1.ExactDeviceRequest) string {
	switch {
	case len(r.FirstAvailable) > 0:
		return "firstAvailable"
	case exact.AllocationMode == resourcev1.DeviceAllocationModeAll:
		return "allocationMode: All"
	case exact.AdminAccess != nil && *exact.AdminAccess:
		return "adminAccess"
	}
	return ""
}

// checkSelectors wants enough devices that match, whether or not they are in use.
func checkSelectors(pass *rules.Pass, ref cluster.Ref, request *resourcev1.ExactDeviceRequest, count int64) *answer {
	if len(request.Selectors) == 0 {
		return nil
	}
	all, complete := cluster.ListAs[resourcev1.ResourceSlice](pass.Cluster, cluster.Query{Kind: kinds.DeviceSlice})
	selectors := request.Selectors
	if class, presence := cluster.GetAs[resourcev1.DeviceClass](pass.Cluster, cluster.Ref{Kind: kinds.DeviceClass, Name: request.DeviceClassName}); presence == cluster.Found {
		selectors = slices.Concat(class.Spec.Selectors, selectors)
	}
	matching := rules.Memo(pass, matchingKey{request}, func() int64 { return countMatching(selectors, all, count) })
	switch {
	case matching >= count:
		return nil
	case !complete:
		return unseen(pass, cluster.Ref{Kind: kinds.DeviceSlice})
	case !holds(pass.Cluster, cluster.Ref{Kind: kinds.DeviceSlice}, deviceFields...):
		return notKept("the attributes of devices")
	}
	return never(rules.Queued, fmt.Sprintf("%s asks for %s, and its selectors match %d in the whole cluster", ref, phrase.Count(count, "device"), matching),
		"Loosen the selectors, or ask for fewer devices.")
}

type matchingKey struct {
	request *resourcev1.ExactDeviceRequest
}

// countMatching stops at enough. A selector that fails matches nothing.
func countMatching(selectors []resourcev1.DeviceSelector, all []*resourcev1.ResourceSlice, enough int64) (matching int64) {
	var programs []cel.CompilationResult
	for _, selector := range selectors {
		if selector.CEL != nil {
			programs = append(programs, cel.GetCompiler(cel.Features{}).CompileCELExpression(selector.CEL.Expression, cel.Options{}))
		}
	}
	for _, slice := range all {
		for _, device := range slice.Spec.Devices {
			rejects := func(program cel.CompilationResult) bool {
				if program.Error != nil {
					return true
				}
				matches, _, err := program.DeviceMatches(context.Background(), cel.Device{Driver: slice.Spec.Driver, Attributes: device.Attributes, Capacity: device.Capacity})
				return err != nil || !matches
			}
			if !slices.ContainsFunc(programs, rejects) {
				matching++
			}
			if matching >= enough {
				return matching
			}
		}
	}
	return matching
}
