package kueue

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/internal/model/quota"
)

// units counts as Kueue does: millicores of cpu, and whole units of the rest.
func units(name string, quantity resource.Quantity) int64 {
	return scaled(quantity, scaleOf(name))
}

func scaleOf(name string) resource.Scale {
	if name == "cpu" {
		return resource.Milli
	}
	return 0
}

func scaled(quantity resource.Quantity, scale resource.Scale) int64 {
	if quantity.Cmp(*resource.NewScaledQuantity(quota.Limitless, scale)) > 0 {
		return quota.Limitless
	}
	return max(quantity.ScaledValue(scale), 0)
}

// product multiplies quantities exactly, and rounds up to the units of a resource.
func product(name string, factors ...resource.Quantity) int64 {
	const billion = 1_000_000_000
	exact := big.NewRat(units(name, resource.MustParse("1")), 1)
	for _, factor := range factors {
		if nanos := scaled(factor, resource.Nano); nanos < quota.Limitless {
			exact.Mul(exact, big.NewRat(nanos, billion))
		} else {
			exact.Mul(exact, big.NewRat(scaled(factor, 0), 1))
		}
	}
	whole, rest := new(big.Int).QuoRem(exact.Num(), exact.Denom(), new(big.Int))
	if !whole.IsInt64() || whole.Int64() >= quota.Limitless {
		return quota.Limitless
	}
	return whole.Int64() + int64(rest.Sign())
}

func number(name string, amount int64) string {
	const mebibyte = 1 << 20
	switch {
	case name == "cpu":
		return resource.NewMilliQuantity(amount, resource.DecimalSI).String()
	case name == "memory" || name == "ephemeral-storage" || amount%mebibyte == 0:
		return resource.NewQuantity(amount, resource.BinarySI).String()
	}
	return strconv.FormatInt(amount, 10)
}

func isGPU(name string) bool { return strings.HasSuffix(name, "/gpu") }

// amountOf gives "16 GPUs" or "64Gi memory".
func amountOf(name string, amount int64) string {
	if isGPU(name) {
		return phrase.Count(amount, "GPU")
	}
	return number(name, amount) + " " + name
}

func gpusIn(amounts quota.Amounts) (total int64) {
	for slot, amount := range amounts {
		if isGPU(slot.Resource) {
			total = quota.Sum(total, amount)
		}
	}
	return total
}

func gpusFirst(a, b string) int {
	switch {
	case isGPU(a) == isGPU(b):
		return 0
	case isGPU(a):
		return -1
	}
	return 1
}

func slotsOf[V any](bySlot map[quota.Slot]V) []quota.Slot {
	return slices.SortedFunc(maps.Keys(bySlot), func(a, b quota.Slot) int {
		return cmp.Or(gpusFirst(a.Resource, b.Resource), cmp.Compare(a.Flavor, b.Flavor), cmp.Compare(a.Resource, b.Resource))
	})
}

// chiefly names the amount that says most about a workload: "8 GPUs of flavor h100".
func chiefly(amounts quota.Amounts) string {
	for _, slot := range slotsOf(amounts) {
		if amounts[slot] > 0 {
			return amountOf(slot.Resource, amounts[slot]) + " of flavor " + slot.Flavor
		}
	}
	return "no quota"
}
