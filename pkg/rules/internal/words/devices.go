package words

import (
	"fmt"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/fleet"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/scheduler"
)

// ChannelClass is the DeviceClass of an NVLink channel.
const ChannelClass = "compute-domain-default-channel.nvidia.com"

// Device gives what people call so many devices of a class: "NVLink channel", "gpu.nvidia.com devices".
func Device(class string, count int64) string {
	noun := class + " device"
	if class == ChannelClass {
		noun = "NVLink channel"
	}
	return phrase.Plural(count, noun, noun+"s")
}

func devices(wanted *scheduler.Devices) string {
	var parts []string
	for _, request := range wanted.Requests {
		var choices []string
		for _, each := range request.Choices {
			choices = append(choices, choice(each))
		}
		parts = append(parts, phrase.Or(choices))
	}
	return phrase.And(parts)
}

func choice(c *scheduler.Choice) string {
	text := fmt.Sprintf("%d free %s", c.Count, Device(c.Class, c.Count))
	if c.Count == 0 {
		text = "all its " + Device(c.Class, 0) + " free"
	}
	if len(c.Selectors) > 0 {
		text += " as selected"
	}
	return text
}

// GPUs gives the extended resources among some amounts, such as "16 GPUs", or "" if there are none.
func GPUs(amounts scheduler.Amounts) string {
	var parts []string
	for _, amount := range amounts {
		if scheduler.IsExtended(amount.Resource) && amount.Value > 0 {
			parts = append(parts, amount.String())
		}
	}
	return phrase.And(parts)
}

// Stock gives a number of accelerators of one sort: "8 GPUs", "7 MIG devices".
func Stock(count int64, sort fleet.Sort) string {
	switch sort.Unit {
	case fleet.Whole, fleet.Claimable:
		return phrase.Count(count, string(sort.Unit))
	case fleet.MIG:
		return phrase.Count(count, "MIG device")
	case fleet.Share:
		return phrase.Count(count, "GPU share")
	}
	return fmt.Sprintf("%d %s", count, sort.Resource)
}
