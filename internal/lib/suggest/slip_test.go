package suggest

import "testing"

func TestSlip(t *testing.T) {
	for _, tc := range []struct {
		written, known string
		want           bool
	}{
		{"nvidia.com/gpus", "nvidia.com/gpu", true},
		{"nvida.com/gpu", "nvidia.com/gpu", true},
		{"nvidia.com/GPU", "nvidia.com/gpu", true},
		{"tarining", "training", true},
		{"node_pool", "nodepool", true},
		{"training", "training", false},
		{"a100", "h100", false},
		{"gpu", "cpu", false},
		{"gpu", "gpu-large", false},
		{"g5.xlarge", "g5.large", false},
		{"xxlarge", "xlarge", false},
		{"us-east-1a", "us-east-1b", false},
		{"eastus", "westus", false},
		{"nvidia.com/mig-1g.10gb", "nvidia.com/mig-2g.10gb", false},
		{"amd.com/gpu", "nvidia.com/gpu", false},
		{"", "-", false},
	} {
		if got := Slip(tc.written, []string{tc.known}); got != tc.want {
			t.Errorf("Slip(%q, %q) = %t", tc.written, tc.known, got)
		}
	}
}

func TestShortened(t *testing.T) {
	for written, want := range map[string]bool{"H100": true, "h100-80gb": true, "NVIDIA-H100": false, "A100": false} {
		if got := Shortened(written, []string{"NVIDIA-H100-80GB-HBM3"}); got != want {
			t.Errorf("Shortened(%q) = %t", written, got)
		}
	}
}
