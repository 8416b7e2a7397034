package workload

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpupolicy/kubectl-gpupolicy/internal/lib/phrase"
	"github.com/gpupolicy/kubectl-gpupolicy/pkg/rules"
)

// longestSetName leaves room in a label for a dash and the hash of a revision, which has ten characters three times in four, and else fewer.
const longestSetName = validation.LabelValueMaxLength - len("-") - 10

var nameLength = rules.Rule{
	ID: "workload/name-length", Stage: rules.Derive, Run: checkNameLength,
	Doc: "A StatefulSet with a name of more than 52 characters is admitted, but its pods are refused: their label controller-revision-hash is then too long. " +
		"That holds for the StatefulSets of a LeaderWorkerSet too.\n\nWith 53 characters it is a warning, since about one revision in four has a shorter hash.",
}

func checkNameLength(pass *rules.Pass) []rules.Decision {
	setName := pass.KindOf(pass.Object).StatefulSetName
	// The controller of a stored one has said so itself.
	if setName == nil || pass.Operation == rules.Stored {
		return nil
	}
	name := setName(pass.Object)
	excess := len(name) - longestSetName
	if excess <= 0 {
		return nil
	}
	outcome, certainty := rules.Block, "are"
	if excess == 1 {
		outcome, certainty = rules.Warn, "are probably"
	}
	return []rules.Decision{{
		Outcome: outcome, Field: "metadata.name",
		Summary: fmt.Sprintf("Its pods %s refused, because the name is too long. StatefulSet %s labels them with its name and a hash, and a label has at most %d characters.",
			certainty, name, validation.LabelValueMaxLength),
		Fix: "Shorten the name by " + phrase.Count(excess, "character") + ".",
	}}
}
